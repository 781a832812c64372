"""The five exam tracks. docs/exam.md defines them.

A track plans which view, pose and shadow each step has. Its draws depend on which frames are
labelled, but never on a mask's content.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from osabench.core.clip import Clip
from osabench.core.protocol import AugmentSettings, Protocol
from osabench.core.scoring import Stream, Track
from osabench.data.playback import generate_reflected_indices
from osabench.data.shadows import Shadow, draw_shadow
from osabench.data.streams import Appearance, Pose, Step, StreamPlan, render_stream

SCORED_RANGES = AugmentSettings(rotate=float(np.degrees(0.3)), scale=0.15, shift=0.1)
"""Training streams take their ranges from `protocol.augment` instead."""
VERTICAL_SHIFT_RATIO = 0.6
NARROW_HALF_ANGLES = (18, 26)
CLEAR_FRAME_COUNT = 4


class PlannedStep(NamedTuple):
    view: int
    pose: Pose
    shadow: Shadow | None = None


@dataclass(frozen=True)
class Planner:
    """The random draws from which a track's endless sequence of steps is generated."""

    rng: np.random.Generator
    ranges: AugmentSettings
    training: bool

    def scale_pose(self, fractions: np.ndarray) -> Pose:
        rotate, scale, shift = np.radians(self.ranges.rotate), self.ranges.scale, self.ranges.shift
        return Pose(*fractions * [rotate, scale, shift, VERTICAL_SHIFT_RATIO * shift])

    def draw_pose(self) -> Pose:
        return self.scale_pose(self.rng.uniform(-1, 1, 4))

    def plan_occlusion(self) -> Iterator[PlannedStep]:
        pose = self.draw_pose()
        while True:
            gap_length = self.rng.integers(2, 11) if self.training else 48
            yield from [PlannedStep(0, pose)] * CLEAR_FRAME_COUNT
            yield from [PlannedStep(0, pose, draw_shadow(self.rng))] * gap_length

    def plan_drift(self) -> Iterator[PlannedStep]:
        periods, phases = self.rng.uniform(24, 48, 4), self.rng.random(4)
        for index in count():
            pose = self.scale_pose(np.sin(2 * np.pi * (index / periods + phases)))
            is_shadowed = index > 0 and self.rng.random() < 0.4
            yield PlannedStep(0, pose, draw_shadow(self.rng) if is_shadowed else None)

    def plan_switch(self) -> Iterator[PlannedStep]:
        for shot_index in count():
            view, pose = shot_index % 2, self.draw_pose()
            for index in range(self.rng.integers(4, 8)):
                is_shadowed = index > 0 and self.rng.random() < 0.5
                yield PlannedStep(view, pose, draw_shadow(self.rng) if is_shadowed else None)

    def plan_revisit(self) -> Iterator[PlannedStep]:
        poses = self.draw_pose(), self.draw_pose()
        for view in (0, 1):
            yield from [PlannedStep(view, poses[view])] * CLEAR_FRAME_COUNT
        while True:
            view = int(self.rng.integers(2))
            for is_shadowed in self.rng.random(2) < 0.7:
                shadow = draw_shadow(self.rng, NARROW_HALF_ANGLES) if is_shadowed else None
                yield PlannedStep(view, poses[view], shadow)


@dataclass(frozen=True)
class ExamTrack:
    generate_steps: Callable[[Planner], Iterator[PlannedStep]]
    step_count: int
    first_scored_step: int

    def __call__(
        self, clips: Sequence[Clip], protocol: Protocol, rng: np.random.Generator, training: bool
    ) -> Stream:
        return render_stream(self.plan_stream(clips, protocol, rng, training))

    def plan_stream(
        self, clips: Sequence[Clip], protocol: Protocol, rng: np.random.Generator, training: bool
    ) -> StreamPlan:
        """Score the shadowed steps from `first_scored_step` on. Training uses all labelled ones."""
        step_count = protocol.train.window if training else self.step_count
        first_scored_step = 0 if training else self.first_scored_step
        ranges, scored_steps = protocol.augment if training else SCORED_RANGES, list[int]()
        while not scored_steps:
            plan = list(islice(self.generate_steps(Planner(rng, ranges, training)), step_count))
            steps_in_range = range(first_scored_step, step_count)
            scored_steps = [index for index in steps_in_range if training or plan[index].shadow]

        views = clips[0], _select_second_view(clips, rng)
        frame_indices = [
            _draw_frame_indices(
                clip, step_count, [i for i in scored_steps if plan[i].view == view], rng
            )
            for view, clip in enumerate(views)
        ]
        steps = []
        for index, (view, pose, shadow) in enumerate(plan):
            clip, frame_index = views[view], frame_indices[view][index]
            has_mask = frame_index in clip.labelled and index in scored_steps
            is_clear = training and not protocol.train.shadows
            steps.append(Step(clip, frame_index, pose, None if is_clear else shadow, has_mask))
        gain, gamma = np.exp(rng.uniform(-1, 1, 2) * [ranges.gain, ranges.gamma])
        skew = rng.uniform(-ranges.skew, ranges.skew, (2, 2))
        view_changes = [i for i in range(1, step_count) if plan[i].view != plan[i - 1].view]
        return StreamPlan(steps, Appearance(gain, gamma, skew, protocol.data.sector), view_changes)


def _select_second_view(clips: Sequence[Clip], rng: np.random.Generator) -> Clip:
    """Prefer a clip of another view, then any other clip, and otherwise reuse the first."""
    first, *others = clips
    # Each slice of a stack must draw the same numbers, and stay the same slice.
    others = [] if first.stack else others
    candidates = [clip for clip in others if clip.view != first.view] or others or [first]
    return candidates[rng.integers(len(candidates))]


def _draw_frame_indices(
    clip: Clip, step_count: int, scored_steps: Sequence[int], rng: np.random.Generator
) -> list[int]:
    """Play video in order, with a labelled frame at one of `scored_steps`."""
    if len(clip.frames) <= 2:
        # Stills come in random order, so that parity cannot be learned.
        return rng.choice(clip.labelled, step_count).tolist()
    start = rng.choice(clip.labelled) - rng.choice(scored_steps or [0])
    return generate_reflected_indices(len(clip.frames), step_count, start).tolist()


EXAM_TRACKS: dict[str, Track] = {
    "occlusion": ExamTrack(Planner.plan_occlusion, 12, 4),
    "long-occlusion": ExamTrack(Planner.plan_occlusion, 52, 44),
    "drift": ExamTrack(Planner.plan_drift, 16, 0),
    "switch": ExamTrack(Planner.plan_switch, 16, 0),
    "revisit": ExamTrack(Planner.plan_revisit, 16, 0),
}
