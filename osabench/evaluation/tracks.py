"""The built-in stress tracks, and the clear stream. They are the same for every model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from osabench.core.clip import Clip, Pixels
from osabench.core.protocol import Protocol
from osabench.core.scoring import Stream, Track
from osabench.data.playback import generate_reflected_indices
from osabench.data.shadows import cast_shadow, draw_shadowed_frames
from osabench.utils.hashing import create_rng


def create_track_rng(track_name: str, clip: Clip) -> np.random.Generator:
    """Seed the slices of a stack alike, so that their streams score the same steps."""
    return create_rng(track_name, clip.stack or clip.id)


def create_clear_stream(clip: Clip) -> Stream:
    return Stream(clip.frames, clip.masks)


def create_shadow_stream(
    clips: Sequence[Clip], protocol: Protocol, rng: np.random.Generator, training: bool
) -> Stream:
    """Score only shadowed frames, of which there is at least one if possible."""
    clip = clips[0]
    step_count = max(len(clip.frames), protocol.train.window)
    indices = generate_reflected_indices(len(clip.frames), step_count)
    shadowed = draw_shadowed_frames(step_count, protocol.stress.shadow_rate, rng)
    labelled = np.isin(indices, clip.labelled)
    if not (shadowed & labelled).any() and labelled[1:].any():
        shadowed[1 + rng.choice(np.flatnonzero(labelled[1:]))] = True
    return _create_stream(clip, indices, shadowed, shadowed & labelled)


def create_reset_stream(
    clips: Sequence[Clip], protocol: Protocol, rng: np.random.Generator, training: bool
) -> Stream:
    """Repeat the frames of the shadow track, each from the initial state."""
    stream = create_shadow_stream(clips, protocol, create_track_rng("shadow", clips[0]), training)
    return replace(stream, resets_state=True)


def create_long_stream(
    clips: Sequence[Clip], protocol: Protocol, rng: np.random.Generator, training: bool
) -> Stream:
    """Cast shadows only if training did, so that length is the only difference from training."""
    clip, stress = clips[0], protocol.stress
    indices = generate_reflected_indices(len(clip.frames), stress.long_frames)
    shadowed = draw_shadowed_frames(len(indices), stress.shadow_rate * protocol.train.shadows, rng)
    return _create_stream(clip, indices, shadowed, np.isin(indices, clip.labelled))


def _create_stream(
    clip: Clip, indices: NDArray[np.int64], shadowed: NDArray[np.bool_], scored: NDArray[np.bool_]
) -> Stream:
    def generate_frames() -> Iterator[Pixels]:
        rng = create_rng("shadow shapes", clip.id)
        for index, is_shadowed in zip(indices, shadowed, strict=True):
            yield cast_shadow(clip.frames[index], rng) if is_shadowed else clip.frames[index]

    masks = {step: clip.masks[indices[step]] for step in np.flatnonzero(scored).tolist()}
    return Stream(generate_frames(), masks, indices.tolist())


STRESS_TRACKS: dict[str, Track] = {
    "shadow": create_shadow_stream,
    "reset": create_reset_stream,
    "long": create_long_stream,
}
