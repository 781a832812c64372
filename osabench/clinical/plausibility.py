"""Plausibility checks for left ventricle masks. docs/data.md lists the limits.

Each `check_` function returns the reason for rejection, or None.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from osabench.core.clip import Pixels
from osabench.metrics import dice
from osabench.metrics.components import Component

NO_VENTRICLE = "no ventricle"
DISCONTINUOUS = "discontinuous motion"
MIN_FRAME_FRACTION = 0.002
MAX_FRAME_FRACTION = 0.6
MIN_COMPONENT_FRACTION = 0.6
MIN_SOLIDITY = 0.65
MAX_ELONGATION = 7
MAX_BORDER_FRACTION = 0.3
MAX_AREA_CM2 = 100
MAX_VOLUME_ML = 600
MIN_EDV_ML = 1
MIN_CONSECUTIVE_DICE = 60
MAX_CENTROID_SHIFT = 1
"""From ED to ES, in radii of a circle with the ED area."""
MIN_GREY_LEVEL_CHANGE = 0.5


class Shape(NamedTuple):
    """Measurements of a mask's largest component, holes filled. Lengths are in pixels."""

    area: int = 0
    centroid: tuple[float, float] = (0, 0)
    frame_fraction: float = 0
    component_fraction: float = 0
    """The component's fraction of the mask's pixels."""
    solidity: float = 0
    """The fraction of its convex hull that the component covers. Holes do not count."""
    elongation: float = 0
    """The ratio of its principal axes, corrected for spacing."""
    border_fraction: float = 0
    """Its pixels on the image border, relative to the perimeter of its convex hull."""


class MotionTracker:
    """Compares each mask that has a plausible shape with the preceding ones."""

    def __init__(self) -> None:
        self._previous: tuple[Pixels, np.ndarray] | None = None
        self._last_accepted: np.ndarray | None = None

    def update(self, frame: Pixels, mask: np.ndarray) -> tuple[float, str | None]:
        """Return the mean grey level change where the mask changed, and the rejection or None."""
        previous_frame, previous_mask = self._previous or (frame, mask)
        self._previous = frame, mask
        indices = np.flatnonzero(mask ^ previous_mask)
        changes = np.abs(frame.take(indices).astype(int) - previous_frame.take(indices))
        grey_level_change = float(changes.sum() / max(changes.size, 1))
        # The frame after a single outlier continues the last accepted mask.
        for reference in (previous_mask, self._last_accepted):
            if reference is not None and dice(mask, reference) >= MIN_CONSECUTIVE_DICE:
                self._last_accepted = mask
                return grey_level_change, None
        return grey_level_change, DISCONTINUOUS


def measure_shape(mask: np.ndarray, component: Component) -> tuple[np.ndarray, Shape]:
    """Return `component`, the largest of the bool `mask`, uncropped, and its shape."""
    (top, left), (height, width) = component.offset, component.mask.shape
    uncropped = np.zeros_like(mask)
    uncropped[top : top + height, left : left + width] = component.mask
    area = int(np.count_nonzero(component.mask))
    # A pixel has variance 1/12, which keeps the covariance of a line non-singular.
    covariance = component.moments.covariance + np.diag(component.spacing**2) / 12
    minor, major = np.linalg.eigvalsh(covariance)
    hull = ConvexHull(component.contour)
    pixel_count = np.count_nonzero(uncropped & mask)
    border_count = uncropped[[0, -1]].sum() + uncropped[:, [0, -1]].sum()
    row, column = component.centroid
    return uncropped, Shape(
        area=area,
        centroid=(row, column),
        frame_fraction=area / mask.size,
        component_fraction=pixel_count / np.count_nonzero(mask),
        # In two dimensions, ConvexHull.volume is the area and ConvexHull.area the perimeter.
        solidity=pixel_count / hull.volume,
        elongation=np.sqrt(major / minor),
        border_fraction=border_count / hull.area,
    )


def check_shape(shape: Shape) -> str | None:
    failures = {
        NO_VENTRICLE: shape.frame_fraction < MIN_FRAME_FRACTION,
        "mask fills the image": shape.frame_fraction > MAX_FRAME_FRACTION,
        "fragmented mask": shape.component_fraction < MIN_COMPONENT_FRACTION,
        "irregular shape": shape.solidity < MIN_SOLIDITY,
        "elongated shape": shape.elongation > MAX_ELONGATION,
        "mask cut by the image border": shape.border_fraction > MAX_BORDER_FRACTION,
    }
    return next((reason for reason, failed in failures.items() if failed), None)


def check_physical_size(area_cm2: float | None, volume_ml: float | None) -> str | None:
    if volume_ml is not None and volume_ml > MAX_VOLUME_ML:
        return f"volume above {MAX_VOLUME_ML} mL"
    if area_cm2 is not None and area_cm2 > MAX_AREA_CM2:
        return f"area above {MAX_AREA_CM2} cm²"
    return None


def check_contraction(
    ed: Shape, es: Shape, edv_ml: float | None, grey_level_change: float
) -> str | None:
    """`grey_level_change` is the mean per frame, at the pixels that enter or leave the mask."""
    shift = np.hypot(*np.subtract(ed.centroid, es.centroid)) / np.sqrt(ed.area / np.pi)
    failures = {
        "mask drifts between ED and ES": shift > MAX_CENTROID_SHIFT,
        f"EDV below {MIN_EDV_ML} mL": edv_ml is not None and edv_ml < MIN_EDV_ML,
        "mask moves on a still image": grey_level_change < MIN_GREY_LEVEL_CHANGE,
    }
    return next((reason for reason, failed in failures.items() if failed), None)
