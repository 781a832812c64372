"""Which frames of a clip are shown, and in what order."""

import numpy as np
from numpy.typing import NDArray

from osabench.core.clip import Clip


def generate_reflected_indices(
    frame_count: int, index_count: int, start: int = 0
) -> NDArray[np.int64]:
    """Return frame indices that reverse direction at each end: (3, 5) gives 0 1 2 1 0."""
    half_period = max(frame_count - 1, 1)
    phase = (start + np.arange(index_count)) % (2 * half_period)
    return np.minimum(half_period - np.abs(phase - half_period), frame_count - 1)


def draw_training_window(clip: Clip, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Draw `count` consecutive indices with a labelled frame. A short clip starts at frame 0."""
    length = len(clip.frames)
    if length <= count:
        return generate_reflected_indices(length, count)
    return generate_reflected_indices(
        length, count, rng.choice(clip.labelled) - rng.integers(count)
    )


def list_frames_between(ed: int, es: int, count: int) -> list[int]:
    """Return `count` evenly spaced frame indices from ED to ES, backwards if ES comes first."""
    return np.linspace(ed, es, count).round().astype(int).tolist()
