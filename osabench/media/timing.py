"""Frame rates from timestamps."""

from collections.abc import Sequence

import numpy as np


def normalize_times(seconds: Sequence[float] | np.ndarray) -> list[float]:
    """Return `seconds` relative to the first, or [] unless there are several and they increase."""
    is_valid = len(seconds) > 1 and np.isfinite(seconds).all() and (np.diff(seconds) > 0).all()
    return np.subtract(seconds, seconds[0]).tolist() if is_valid else []


def compute_frame_rate(times: Sequence[float]) -> float | None:
    """Return the rate of the typical intervals in `times`, so that a pause does not lower it."""
    if not times:
        return None
    intervals = np.diff(times)
    median = np.quantile(intervals, 0.5, method="lower")
    return round(1 / float(intervals[np.abs(intervals - median) <= 0.55 * median].mean()), 6)
