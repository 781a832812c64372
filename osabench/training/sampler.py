"""Training batches, as a pure function of the data, the protocol, the seed and the step."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from osabench.core.clip import Clip
from osabench.core.protocol import Protocol
from osabench.data.playback import draw_training_window
from osabench.data.shadows import NO_SHADOW, draw_shadow, draw_shadowed_frames
from osabench.utils.hashing import create_rng


class Source(NamedTuple):
    clip: Clip
    frame_index: int


class Example(NamedTuple):
    """T frames, which the device renders."""

    sources: list[Source]
    effects: NDArray[np.floating]
    """[T, 13]: the jitter (angle, log zoom, x and y shift, log gain, log gamma and a 2 x 2 skew),
    the shadow (centre and half-angle), and whether the sector mask applies.
    """
    labelled_steps: list[int]


def draw_windows(clips: Sequence[Clip], protocol: Protocol, seed: int, step: int) -> list[Example]:
    """Draw consecutive frames from `train.batch` clips, each under one transform."""
    settings, ranges, rng = protocol.train, protocol.augment, create_rng("data", seed, step)
    limits = [np.radians(ranges.rotate), ranges.scale, ranges.shift, ranges.shift]
    limits += [ranges.gain, ranges.gamma, *[ranges.skew] * 4]
    shadow_rate, examples = protocol.stress.shadow_rate * settings.shadows, []
    for sample_index in range(step * settings.batch, (step + 1) * settings.batch):
        clip = clips[draw_clip_index(len(clips), seed, sample_index)]
        window = draw_training_window(clip, settings.window, rng).tolist()
        jitter = rng.uniform(-1, 1, len(limits)) * limits
        effects = [
            [*jitter, *(draw_shadow(rng) if is_shadowed else NO_SHADOW), False]
            for is_shadowed in draw_shadowed_frames(len(window), shadow_rate, rng)
        ]
        labelled_steps = [i for i, index in enumerate(window) if index in clip.labelled]
        examples.append(
            Example([Source(clip, i) for i in window], np.array(effects), labelled_steps)
        )
    return examples


def draw_clip_index(clip_count: int, seed: int, sample_index: int) -> int:
    """Each epoch is a permutation of the clips."""
    epoch, epoch_offset = divmod(sample_index, clip_count)
    return _draw_epoch_order(clip_count, seed, epoch)[epoch_offset]


@lru_cache(maxsize=2)
def _draw_epoch_order(clip_count: int, seed: int, epoch: int) -> list[int]:
    return create_rng("order", seed, epoch).permutation(clip_count).tolist()
