"""A ventricle's long axis, and the diameters of Simpson's 20 disks along it.

Only the largest component of a mask is measured, with its holes filled.
"""

from typing import NamedTuple

import numpy as np

from osabench.metrics.components import Component, extract_main_component
from osabench.metrics.validation import Spacing, binarize_masks, drop_unit_axes

DISK_COUNT = 20
CONTOUR_POINT_COUNT = 160
MAX_BASE_DEVIATION_MM = 8 * 0.308


class Disks(NamedTuple):
    length: float
    diameters: np.ndarray


def measure_simpson_disks(mask: np.ndarray, spacing: Spacing) -> Disks:
    """Measure each disk at its centre. Mid-base is where the principal axis exits the wide end."""
    mask, spacing = _validate_plane(mask, spacing)
    if not mask.any():
        return Disks(0, np.zeros(DISK_COUNT))
    return measure_component_disks(extract_main_component(mask, spacing))


def measure_component_disks(component: Component) -> Disks:
    contour, moments = component.contour * component.spacing, component.moments
    centre = component.centroid * component.spacing
    apex_direction = np.linalg.eigh(moments.covariance)[1][:, -1]
    if moments.compute_third_moment(apex_direction) < 0:
        apex_direction = -apex_direction
    [(distance, _)] = _intersect_contour(contour, centre[None], apex_direction)
    base = centre + apex_direction * distance
    return _measure_diameters(contour, base, (np.arange(DISK_COUNT) + 0.5) / DISK_COUNT)


def measure_camus_disks(mask: np.ndarray, spacing: Spacing) -> Disks:
    """Measure as CAMUS does: the base is the longest straight, near-horizontal contour segment."""
    mask, spacing = _validate_plane(mask, spacing)
    if not mask.any():
        return Disks(0, np.zeros(DISK_COUNT))
    contour = extract_main_component(mask, spacing).contour * spacing
    arc_lengths = np.r_[0, np.linalg.norm(np.diff(contour, axis=0), axis=1).cumsum()]
    positions = np.linspace(0, arc_lengths[-1], CONTOUR_POINT_COUNT, endpoint=False)
    points = np.column_stack([np.interp(positions, arc_lengths, axis) for axis in contour.T])

    # chords[i, j] is the vector from point i to point i + j, for j up to half of the contour.
    end_indices = np.arange(CONTOUR_POINT_COUNT)[:, None] + np.arange(CONTOUR_POINT_COUNT // 2)
    chords = points[end_indices % CONTOUR_POINT_COUNT] - points[:, None]
    lengths = np.linalg.norm(chords, axis=2)
    deviations = np.abs(np.tril(chords @ (chords[..., ::-1] * [1, -1]).transpose(0, 2, 1))).max(2)
    is_candidate = deviations <= MAX_BASE_DEVIATION_MM * lengths
    is_candidate &= np.abs(chords[..., 0]) <= np.abs(chords[..., 1])
    start, span = np.unravel_index((lengths * is_candidate).argmax(), lengths.shape)
    base = points[(start + span // 2) % CONTOUR_POINT_COUNT]
    return _measure_diameters(contour, base, np.arange(DISK_COUNT) / DISK_COUNT)


def _validate_plane(mask: np.ndarray, spacing: Spacing) -> tuple[np.ndarray, np.ndarray]:
    [mask] = binarize_masks({"mask": mask})
    if mask.ndim < 2 or mask.squeeze().ndim > 2:
        raise ValueError(f"The method of disks requires a 2-D mask, got shape {mask.shape}.")
    [plane], scale = drop_unit_axes([mask], spacing)
    return plane, scale


def _measure_diameters(contour: np.ndarray, base: np.ndarray, fractions: np.ndarray) -> Disks:
    axis = contour[np.linalg.norm(contour - base, axis=1).argmax()] - base
    length = float(np.linalg.norm(axis))
    normal = axis[::-1] * [1, -1] / length
    chords = _intersect_contour(contour, base + fractions[:, None] * axis, normal)
    return Disks(length, np.ptp(chords, axis=1))


def _intersect_contour(
    contour: np.ndarray, origins: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Return the extreme signed distances along `direction` from each origin to `contour`.

    Both are 0 for a line that misses it.
    """
    basis = np.array([direction, direction[::-1] * [1, -1]]).T
    (axial, lateral), (starts, levels) = (contour @ basis).T, (origins @ basis).T
    is_above = lateral > levels[:, None]
    lines, indices = np.divmod(np.flatnonzero(np.diff(is_above)), len(contour) - 1)
    fractions = (levels[lines] - lateral[indices]) / np.diff(lateral)[indices]
    distances = axial[indices] + fractions * np.diff(axial)[indices] - starts[lines]
    extremes = np.full((len(origins), 2), np.nan)
    np.fmin.at(extremes[:, 0], lines, distances)
    np.fmax.at(extremes[:, 1], lines, distances)
    return np.nan_to_num(extremes)
