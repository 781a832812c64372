"""Shortening curves for result.json."""

from collections.abc import Sequence

import numpy as np


def downsample_curve(
    curve: Sequence[tuple[float, float]], point_count: int = 60
) -> list[tuple[float, float]]:
    """Average up to `point_count` consecutive segments, to five significant digits."""
    segments = np.array_split(np.array(curve), min(point_count, len(curve))) if curve else []
    means = (segment.mean(0) for segment in segments)
    return [(round(float(x), 1), float(f"{y:.5g}")) for x, y in means]
