"""Ventricular volumes, ejection fraction, and agreement between two measurements of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from osabench.core.protocol import EfMethod
from osabench.metrics.disks import DISK_COUNT, Disks, measure_camus_disks, measure_simpson_disks
from osabench.metrics.validation import Spacing, binarize_masks, validate_finite, validate_spacing


class View(NamedTuple):
    """One view's binary masks of the ventricle: planes, or for `voxels` any shape."""

    ed: np.ndarray
    es: np.ndarray
    spacing: Spacing = None


class Agreement(NamedTuple):
    corr: float | None
    bias: float
    sd: float | None
    mae: float
    limits: tuple[float, float] | None


def compute_volume(views: Sequence[Disks], length: float | None = None) -> float:
    """Return the volume in mL, from one or two `views` measured in millimetres."""
    length = max(view.length for view in views) if length is None else length
    areas = np.pi / 4 * views[0].diameters * views[-1].diameters
    return float(areas.sum() * length / DISK_COUNT / 1000)


def compute_volumes(views: Sequence[View], method: EfMethod = "biplane") -> tuple[float, float]:
    """Return EDV and ESV by the method of disks, from one or two `views`."""
    views = _validate_views(views)
    if len(views) > 2:
        raise ValueError(f"method={method!r} requires 1 or 2 views, got {len(views)}.")
    measure = measure_camus_disks if method == "camus" else measure_simpson_disks
    ed = [measure(view.ed, view.spacing) for view in views]
    es = [measure(view.es, view.spacing) for view in views]
    # CAMUS uses one disk height for both phases, so it ignores long-axis shortening.
    length = max(disks.length for disks in ed + es) if method == "camus" else None
    return compute_volume(ed, length), compute_volume(es, length)


def ejection_fraction(views: Sequence[View], method: EfMethod = "biplane") -> float:
    """Return EF in percent. A single-view `method` is averaged over `views`."""
    views = _validate_views(views)
    if method in ("area", "voxels"):
        sizes = [(float(np.count_nonzero(ed)), float(np.count_nonzero(es))) for ed, es, _ in views]
    elif method == "single-plane":
        sizes = [compute_volumes([view]) for view in views]
    elif method in ("biplane", "camus"):
        sizes = [compute_volumes(views, method)]
    else:
        raise ValueError(
            f"method must be biplane, single-plane, camus, area or voxels, got {method!r}."
        )
    # An empty ED mask gives an EF of 0, so that the case is penalized and not excluded.
    return float(np.mean([100 * (1 - es / ed) if ed else 0 for ed, es in sizes]))


def agreement(predicted: Sequence[float], true: Sequence[float]) -> Agreement:
    shapes = validate_finite("predicted", predicted).shape, validate_finite("true", true).shape
    if shapes[0] != shapes[1] or len(shapes[0]) != 1 or not len(true):
        raise ValueError(
            f"predicted and true must be non-empty, 1-D and of equal length, got shapes {shapes}."
        )
    errors = np.subtract(predicted, true)
    has_variance = np.ptp(predicted) > 0 and np.ptp(true) > 0
    corr = float(np.corrcoef(predicted, true)[0, 1]) if has_variance else None
    bias, mae = float(errors.mean()), float(np.abs(errors).mean())
    if len(errors) < 2:
        return Agreement(corr, bias, None, mae, None)
    sd = float(errors.std(ddof=1))
    return Agreement(corr, bias, sd, mae, (bias - 1.96 * sd, bias + 1.96 * sd))


def _validate_views(views: Sequence[View]) -> list[View]:
    """Return `views` with bool masks and array spacings."""
    if not len(views):
        raise ValueError("views must not be empty.")
    validated = []
    for index, (ed, es, spacing) in enumerate(views):
        name = f"views[{index}]"
        ed, es = binarize_masks({f"{name}.ed": ed, f"{name}.es": es})
        # A stack of slices may have only its in-plane spacing.
        axis_count = 2 if np.shape(np.array(spacing, object)) == (2,) else ed.ndim
        validated.append(View(ed, es, validate_spacing(spacing, axis_count, f"{name}.spacing")))
    return validated
