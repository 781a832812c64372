"""Occlusions, such as a rib's acoustic shadow: frames that cannot be solved without memory.

A shadow's position never depends on the true mask, which it would leak.
"""

from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from osabench.core.clip import Pixels

EDGE_DEGREES = 6
WIDE_HALF_ANGLES = (25, 35)
PATCH_EDGE = 0.06
"""The width of a patch's soft edge, as a fraction of the side."""


class Shadow(NamedTuple):
    """A wedge that spreads from the middle of the top edge. Both angles are in degrees."""

    center: float
    half_angle: float


NO_SHADOW = Shadow(0, 0)


def draw_shadowed_frames(count: int, rate: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Select each frame with probability `rate`, except the first, which has no history."""
    return (rng.random(count) < rate) & (np.arange(count) > 0)


def draw_shadow(
    rng: np.random.Generator, half_angles: tuple[int, int] = WIDE_HALF_ANGLES
) -> Shadow:
    return Shadow(rng.uniform(-6, 6), rng.uniform(*half_angles))


def cast_shadow(frame: Pixels, rng: np.random.Generator) -> Pixels:
    transmission = compute_transmission(frame.shape, draw_shadow(rng), is_wedge=True)
    return (frame * transmission).round().astype(np.uint8)


@lru_cache(2)
def compute_transmission(shape: tuple[int, ...], shadow: Shadow, *, is_wedge: bool) -> np.ndarray:
    """Return 0 inside the wedge and 1 outside, or the same for a central disc of equal area."""
    return shade_grid(np, *compute_polar_grid(shape), *shadow, is_wedge)


def shade_grid(
    xp: ModuleType, radius: Any, degrees: Any, center: Any, half_angle: Any, is_wedge: bool
) -> Any:
    """Compute transmissions [..., H, W] with `xp`: numpy for one shadow, or torch for a batch."""
    transmission = ((abs(degrees - center) - half_angle) / EDGE_DEGREES + 0.5).clip(0, 1)
    if not is_wedge:
        area = 1 - transmission.mean((-2, -1), keepdims=True)
        # The disc's centre is at radius 0.5.
        distance = abs(radius**2 + 0.25 - radius * xp.cos(xp.deg2rad(degrees - center))) ** 0.5
        transmission = ((distance - (area / np.pi) ** 0.5) / PATCH_EDGE + 0.5).clip(0, 1)
    return xp.where(half_angle > 0, transmission, 1)


@lru_cache(16)
def compute_polar_grid(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's radius and angle from the middle of the top edge of the unit square."""
    rows, columns = (np.linspace(0, 1, length, dtype=np.float64) for length in shape)
    return np.hypot(columns - 0.5, rows[:, None]), np.degrees(
        np.arctan2(columns - 0.5, rows[:, None])
    )
