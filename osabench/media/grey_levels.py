"""Conversion of raw pixel values to uint8 grey levels."""

from collections.abc import Iterable

import numpy as np

from osabench.core.clip import Pixels


def compute_grey_range(
    frames: Iterable[np.ndarray], *, stretch: bool = False
) -> tuple[float, float]:
    """Return the values that map to 0 and 255.

    Integers in [0, 255] are unchanged unless `stretch`. Otherwise the upper bound is the maximum
    of the frames' 99.5th percentiles, so that outliers do not reduce the contrast.
    """
    low, high = np.inf, -np.inf
    for frame in map(_to_finite_float32, frames):
        stretch = stretch or not np.array_equal(frame, frame.clip(0, 255).round())
        low, high = min(low, frame.min()), max(high, np.percentile(frame, 99.5, method="higher"))
    return (float(low), float(high)) if stretch else (0, 255)


def to_grey(values: np.ndarray, low: float, high: float) -> Pixels:
    scaled = (_to_finite_float32(values) - low) * (255 / ((high - low) or 1))
    return scaled.clip(0, 255).round().astype(np.uint8)


def compute_luminance(rgb: np.ndarray) -> np.ndarray:
    return (rgb[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)).round().astype(rgb.dtype)


def _to_finite_float32(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float32), copy=False, nan=0, posinf=0, neginf=0)
