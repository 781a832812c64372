"""The phantom's anatomy: a beating left ventricle of known volume, and the adjacent tissue.

Lengths are in millimetres. In a view's plane, y points from apex to base, and x is lateral.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

type Field = NDArray[np.float64]

CENTRE_FRACTION = 0.68
"""The cavity is an ellipsoid, truncated at the valve, centred at this fraction of its length."""
END_SYSTOLE = 5 / 12
"""As a fraction of the cardiac cycle, which starts at end-diastole."""


def to_soft_mask(signed_distance: Field, width: float = 1.2) -> Field:
    """Return a linear ramp from 1 at `signed_distance` = -`width` (inside) to 0 at `width`."""
    return np.clip(0.5 - signed_distance / (2 * width), 0, 1)


@dataclass(frozen=True)
class Heart:
    length: float
    radii: dict[str, float]
    """The cavity's maximum half-width in each view."""
    wall: float
    shortening: float
    narrowing: float

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        length, ef = rng.uniform(66, 100), rng.uniform(0.22, 0.72)
        radius = length * rng.uniform(0.23, 0.35)
        shortening = ef * rng.uniform(0.2, 0.3)
        return cls(
            length=length,
            radii={view: radius * rng.uniform(0.93, 1.07) for view in ("2CH", "4CH")},
            wall=rng.uniform(7, 12),
            shortening=shortening,
            narrowing=1 - np.sqrt((1 - ef) / (1 - shortening)),
        )

    def compute_scales(self, phase: float) -> tuple[float, float]:
        """Return the cavity's width and length at `phase` in [0, 1], relative to end-diastole."""
        contraction = np.sin(np.pi / 2 * np.interp(phase, [0, END_SYSTOLE, 1], [0, 1, 2])) ** 2
        return 1 - self.narrowing * contraction, 1 - self.shortening * contraction

    def compute_volume_ml(self, phase: float) -> float:
        x_scale, y_scale = self.compute_scales(phase)
        profile = 1 - (CENTRE_FRACTION**3 + (1 - CENTRE_FRACTION) ** 3) / (3 * CENTRE_FRACTION**2)
        section = np.pi * self.radii["2CH"] * self.radii["4CH"] * x_scale**2
        return section * self.length * y_scale * profile / 1000

    def map_to_ed(self, view: str, x: Field, y: Field, phase: float) -> tuple[Field, Field]:
        """Return the end-diastolic coordinates of the tissue that is at (x, y) at `phase`.

        The cavity scales exactly. Displacement decays outside it, which thickens the wall and
        stretches the atrium.
        """
        x_scale, y_scale = self.compute_scales(phase)
        inner_x = np.clip(x, -self.radii[view] * x_scale, self.radii[view] * x_scale)
        inner_y = np.clip(y, 0, self.length * y_scale)
        decay = np.exp(-np.abs(x - inner_x) / 22 - np.abs(y - inner_y) / 40)
        return x + inner_x * (1 / x_scale - 1) * decay, y + inner_y * (1 / y_scale - 1) * decay

    def compute_cavity_mask(self, view: str, x: Field, y: Field) -> NDArray[np.bool_]:
        return (self._compute_cavity_sdf(view, x, y) < 0) & (y < self.length)

    def render_tissue(self, view: str, x: Field, y: Field, rng: np.random.Generator) -> Field:
        """Return the tissue's echo amplitude at end-diastole. It is 0 for blood."""
        radius, length, wall = self.radii[view], self.length, self.wall
        endocardium = self._compute_cavity_sdf(view, x, y)
        above_valve = to_soft_mask(y - length)
        atrium_radii = radius * rng.uniform(0.8, 1), rng.uniform(22, 28)
        atrium = _compute_ellipse_sdf(x, y - length - 20, *atrium_radii)
        chambers = [np.maximum(endocardium, y - length), atrium]
        if view == "4CH":
            rv_radius = rng.uniform(12, 18)
            rv_x = x + radius + wall + rv_radius * (0.9 - 0.9 * (1 - y / length) ** 2)
            chambers.append(_compute_ellipse_sdf(rv_x, y - 0.68 * length, rv_radius, 0.45 * length))
            chambers.append(_compute_ellipse_sdf(rv_x - 3, y - length - 22, rv_radius + 2, 22))
        distance = np.minimum.reduce(chambers)

        echo = np.full_like(x, rng.uniform(0.1, 0.3))
        echo += 0.4 * np.exp(-np.maximum(distance, 0) / 14)
        wall_amplitude = np.where(x < 0, rng.uniform(0.5, 1.2), rng.uniform(0.25, 0.7))
        muscle = to_soft_mask(endocardium - wall) * above_valve
        echo += muscle * (wall_amplitude * np.clip(0.3 + y / length, 0.3, 1) - echo)
        pericardium = np.exp(-(((endocardium - wall - 2) / 2.2) ** 2)) * above_valve
        echo += pericardium * rng.uniform(0.6, 2) * ((x > 0) | (view == "2CH"))
        annulus = _compute_ellipse_sdf(np.abs(x) - 0.9 * radius - 4, y - length - 2, 5, 5)
        echo += 2 * to_soft_mask(annulus, 2)
        papillary_y = y - length * rng.uniform(0.5, 0.65)
        papillary = to_soft_mask(_compute_ellipse_sdf(x - 0.75 * radius, papillary_y, 4, 10), 3)
        # Grey levels are logarithmic, so a blurred edge requires a steep rise in amplitude.
        tissue_fraction = (1 - to_soft_mask(distance - 0.5, 4)) ** 3
        return echo * np.maximum(tissue_fraction, rng.uniform(0, 0.6) * papillary**2)

    def render_valve(self, view: str, x: Field, y: Field, phase: float) -> Field:
        """Return a soft mask of the mitral leaflets, which open into the cavity in diastole."""
        opening = np.sin(np.pi * np.clip((phase - END_SYSTOLE) / (1 - END_SYSTOLE), 0, 1)) ** 0.6
        angle, hinge = 1.15 * opening - 0.12, 0.88 * self.radii[view]
        inward, upward = hinge - np.abs(x), self.length + 1 - y
        axial = inward * np.cos(angle) + upward * np.sin(angle)
        normal = upward * np.cos(angle) - inward * np.sin(angle)
        extent = to_soft_mask(np.abs(axial - hinge / 2) - hinge / 2)
        return to_soft_mask(np.abs(normal) - 1.1, 1) * extent

    def _compute_cavity_sdf(self, view: str, x: Field, y: Field) -> Field:
        centre = CENTRE_FRACTION * self.length
        return _compute_ellipse_sdf(x, y - centre, self.radii[view], centre)


def _compute_ellipse_sdf(x: Field, y: Field, x_radius: float, y_radius: float) -> Field:
    """Approximate the signed distance to an ellipse with semi-axes `x_radius` and `y_radius`."""
    level = np.sqrt((x / x_radius) ** 2 + (y / y_radius) ** 2)
    slope = np.sqrt((x / x_radius**2) ** 2 + (y / y_radius**2) ** 2)
    return (level - 1) * (level + 1e-9) / (slope + 1e-9 / x_radius)
