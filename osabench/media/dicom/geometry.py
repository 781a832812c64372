"""The size and position of the pixels, and the part of the image that holds the scan."""

from collections import Counter
from contextlib import suppress

import numpy as np
from pydicom import Dataset
from skimage.draw import polygon2mask

from osabench.media.dicom.frames import Frame
from osabench.media.grid import Grid

TWO_DIMENSIONAL = TISSUE = 1
M_MODE, SPECTRAL = 2, 3
CENTIMETRES = 3
MAX_INSET_AREA_RATIO = 0.25
SPACING_KEYWORDS = [
    "PixelSpacing",
    "ObjectPixelSpacingInCenterOfBeam",
    "ImagerPixelSpacing",
    "ImagePlanePixelSpacing",
    "NominalScannedPixelSpacing",
]
LPS_TO_RAS = np.array([-1, -1, 1])


def read_spacing(frame: Frame) -> tuple[float, float] | None:
    """Return millimetres per (row, column), or None if they are absent, stale or ambiguous."""
    regions = [
        region
        for region in frame.header.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == TWO_DIMENSIONAL
        and all(region.get(f"PhysicalUnits{axis}Direction") == CENTIMETRES for axis in "XY")
        and all(region.get(f"PhysicalDelta{axis}") for axis in "XY")
    ]
    if regions:
        tissue_regions = [region for region in regions if region.get("RegionDataType") == TISSUE]
        return _select_region_spacing(frame.header, tissue_regions or regions)
    for keyword in SPACING_KEYWORDS:
        if (sizes := frame.get_numbers(keyword)) and min(sizes) > 0:
            scale = _read_magnification(frame) if keyword == "ImagerPixelSpacing" else 1
            return sizes[0] / scale, sizes[-1] / scale
    return None


def read_aspect_ratio(frame: Frame) -> float | None:
    sizes = frame.get_numbers("PixelAspectRatio")
    return sizes[1] / sizes[0] if len(sizes) == 2 and min(sizes) > 0 else None


def read_grid(frame: Frame) -> Grid | None:
    position, directions, sizes = map(
        frame.get_numbers, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    )
    if (len(position), len(directions), len(sizes)) != (3, 6, 2):
        return None
    steps = np.array([(0, 0, 0), directions[3:], directions[:3]]) * np.array([[0, *sizes]]).T
    return Grid(LPS_TO_RAS * position, LPS_TO_RAS * steps)


def _select_region_spacing(header: Dataset, regions: list[Dataset]) -> tuple[float, float] | None:
    """Return the spacing of the largest part of the image, if any other belongs to an inset."""
    areas = Counter[tuple[float, float]]()
    for region in regions:
        left, top, right, bottom = (
            region.get(f"RegionLocation{name}") or 0
            for name in ("MinX0", "MinY0", "MaxX1", "MaxY1")
        )
        # A region that exceeds the image bounds predates a resize, so its spacing is invalid.
        if right > header.Columns or bottom > header.Rows:
            return None
        spacing = 10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX)
        key = next((key for key in areas if np.allclose(key, spacing, rtol=0.01)), spacing)
        areas[key] += (right - left + 1) * (bottom - top + 1)
    (spacing, area), *others = areas.most_common()
    is_dominant = all(other_area <= MAX_INSET_AREA_RATIO * area for _, other_area in others)
    return spacing if is_dominant and np.isfinite(spacing).all() else None


def _read_magnification(frame: Frame) -> float:
    """Return the size of a projection on the detector, relative to the patient."""
    detector, patient = (frame.get_number(f"DistanceSourceTo{n}") for n in ("Detector", "Patient"))
    factor = frame.get_number("EstimatedRadiographicMagnificationFactor")
    return max(factor or (detector / patient if patient else 1), 1)


def build_imaging_mask(header: Dataset) -> np.ndarray | None:
    """Intersect the union of the image regions with the display shutters.

    Regions are clipped to the image. Malformed and empty regions are ignored.
    """
    masks = []
    rows, columns = np.ogrid[: header.Rows, : header.Columns]
    masks_by_format: dict[int, np.ndarray] = {}
    for region in header.get("SequenceOfUltrasoundRegions") or ():
        with suppress(AttributeError, TypeError):
            box = (region.RegionLocationMinY0 <= rows) & (rows <= region.RegionLocationMaxY1)
            box = box & (region.RegionLocationMinX0 <= columns)
            box &= columns <= region.RegionLocationMaxX1
            if box.any():
                key = region.RegionSpatialFormat
                masks_by_format[key] = box | masks_by_format.get(key, False)
    if TWO_DIMENSIONAL in masks_by_format:
        masks.append(masks_by_format[TWO_DIMENSIONAL])
    elif traces := [masks_by_format[key] for key in (M_MODE, SPECTRAL) if key in masks_by_format]:
        masks.append(np.any(traces, axis=0))
    for shape in ("RECTANGULAR", "CIRCULAR", "POLYGONAL"):
        with suppress(AttributeError, TypeError, ValueError):
            if shape in header.ShutterShape and (mask := _draw_shutter(header, shape)).any():
                masks.append(mask)
    return np.all(masks, axis=0) if masks else None


def _draw_shutter(header: Dataset, shape: str) -> np.ndarray:
    """Return the pixels that a display shutter leaves visible. Its coordinates start at 1."""
    rows, columns = np.ogrid[1 : header.Rows + 1, 1 : header.Columns + 1]
    if shape == "RECTANGULAR":
        top, bottom = header.ShutterUpperHorizontalEdge, header.ShutterLowerHorizontalEdge
        left, right = header.ShutterLeftVerticalEdge, header.ShutterRightVerticalEdge
        return (top <= rows) & (rows <= bottom) & (left <= columns) & (columns <= right)
    if shape == "CIRCULAR":
        row, column = header.CenterOfCircularShutter
        return np.hypot(rows - row, columns - column) <= header.RadiusOfCircularShutter
    vertices = np.array(header.VerticesOfThePolygonalShutter, float).reshape(-1, 2) - 1
    return polygon2mask((header.Rows, header.Columns), vertices)
