"""Beat detection in the ventricle's area curve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks, savgol_filter
from scipy.stats import median_abs_deviation

MIN_FRAME_COUNT = 7
MIN_AREA_CHANGE_RATIO = 0.05
"""Relative to the ED area. It is below that of a severely impaired ventricle."""
MIN_SIGNAL_TO_NOISE_RATIO = 6
SYSTOLE_SECONDS = (0.1, 1.2)
MIN_JUMP_AMPLITUDE_RATIO = 0.3
MIN_JUMP_AREA_RATIO = 0.1
MAX_JUMP_FRAME_COUNT = 8


class Beat(NamedTuple):
    ed: int
    es: int


def find_beats(
    areas: np.ndarray, fps: float | None = None, times: Sequence[float] = ()
) -> list[Beat]:
    """Return each complete contraction, from a local maximum of `areas` to the next minimum.

    A truncated contraction would underestimate EF. So it is omitted if the clip starts or ends
    within it, or if it includes or adjoins a missing (0) area. `times`, in seconds, are for
    frames that are not 1 / `fps` apart.
    """
    is_valid = areas > 0
    if is_valid.sum() < MIN_FRAME_COUNT:
        return []
    window = min(max(5, round(0.12 * (fps or 0))), len(areas) - 1) | 1
    smoothed = savgol_filter(_interpolate_missing(areas), window, 2)
    amplitude = _compute_amplitude(smoothed)
    noise_sd = median_abs_deviation((areas - smoothed)[is_valid], scale="normal")
    if not amplitude > MIN_SIGNAL_TO_NOISE_RATIO * noise_sd:
        return []
    troughs = find_peaks(-smoothed, prominence=0.4 * amplitude)[0].tolist()
    seconds = times or np.arange(len(areas)) / (fps or 1)
    beats = []
    for start, es in zip([0, *troughs], troughs, strict=False):
        ed = start + int(smoothed[start:es].argmax())
        decrements = -np.diff(smoothed[ed : es + 1])
        if (
            es - ed >= 3
            and (ed > 0 or decrements[0] <= decrements.max() / 2)
            and (
                fps is None or SYSTOLE_SECONDS[0] <= seconds[es] - seconds[ed] <= SYSTOLE_SECONDS[1]
            )
            and decrements.sum() >= max(0.4 * amplitude, MIN_AREA_CHANGE_RATIO * smoothed[ed])
            and is_valid[max(ed - 1, 0) : es + 2].all()
        ):
            beats.append(Beat(ed, es))
    return beats


def find_area_jumps(areas: np.ndarray) -> np.ndarray:
    """Return a bool per frame: its area jumps, or it lies between a jump and the reverse jump.

    A jump is a step that differs from the median of its neighbours by much more than the noise.
    """
    is_jump = np.zeros(len(areas), bool)
    if np.count_nonzero(areas) < MIN_FRAME_COUNT:
        return is_jump
    interpolated = _interpolate_missing(areas)
    steps = np.diff(interpolated)
    excess = steps - median_filter(steps, 5, mode="nearest")
    noise_sd = median_abs_deviation(np.diff(steps), scale="normal")
    threshold = max(
        MIN_JUMP_AMPLITUDE_RATIO * _compute_amplitude(interpolated),
        MIN_JUMP_AREA_RATIO * np.median(interpolated),
        3 * noise_sd,
    )
    indices = np.flatnonzero(np.abs(excess) > threshold).tolist()
    while indices:
        start = indices.pop(0)
        is_reversed = (
            bool(indices)
            and indices[0] - start <= MAX_JUMP_FRAME_COUNT
            and excess[start] * excess[indices[0]] < 0
        )
        is_jump[start + 1 : (indices.pop(0) if is_reversed else start + 1) + 1] = True
    return is_jump & (areas > 0)


def _interpolate_missing(areas: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(areas)
    return np.interp(np.arange(len(areas)), indices, areas[indices])


def _compute_amplitude(areas: np.ndarray) -> float:
    return float(np.subtract(*np.percentile(areas, [95, 5])))
