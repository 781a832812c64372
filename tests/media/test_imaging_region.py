import numpy as np
import pytest

from osabench.media.formats import open_recording
from support.files import create_ramp, create_region, write_dicom

ROWS, COLUMNS = np.indices((24, 32))
SPECTRAL, WAVEFORM = 3, 4


def read_imaging_mask(directory, **fields):
    return open_recording(
        write_dicom(directory / "IM1", create_ramp(2), **fields)
    ).get_imaging_mask()


def draw_box(left, top, right, bottom):
    return np.isin(COLUMNS, range(left, right + 1)) & np.isin(ROWS, range(top, bottom + 1))


@pytest.mark.parametrize(
    ("regions", "expected_boxes"),
    [
        ([((4, 3, 20, 15), 1)], [(4, 3, 20, 15)]),
        ([((1, 3, 9, 15), 1), ((20, 5, 30, 9), 1)], [(1, 3, 9, 15), (20, 5, 30, 9)]),
        ([((0, 16, 31, 23), SPECTRAL), ((4, 3, 20, 15), 1)], [(4, 3, 20, 15)]),
        ([((0, 12, 31, 23), WAVEFORM), ((4, 3, 20, 15), 1)], [(4, 3, 20, 15)]),
        ([((0, 16, 31, 23), SPECTRAL)], [(0, 16, 31, 23)]),
        ([((4, 3, 60, 45), 1)], [(4, 3, 31, 23)]),
    ],
    ids=["single", "dual", "with spectral", "with waveform", "spectral only", "stale"],
)
def test_imaging_mask_is_the_union_of_image_regions(tmp_path, regions, expected_boxes):
    mask = read_imaging_mask(tmp_path, regions=[create_region(*region) for region in regions])
    np.testing.assert_array_equal(mask, np.any([draw_box(*box) for box in expected_boxes], 0))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"regions": [create_region((0, 20, 31, 23), WAVEFORM)]},
        {"regions": [create_region((40, 30, 60, 45))]},
        {"regions": [create_region((20, 15, 4, 3))]},
        {"regions": [create_region((None, None, 20, 15))]},
        {"ShutterShape": "CIRCULAR"},
    ],
    ids=["absent", "waveform only", "outside", "inverted", "incomplete", "incomplete shutter"],
)
def test_unusable_regions_give_no_imaging_mask(tmp_path, fields):
    assert read_imaging_mask(tmp_path, **fields) is None


def test_shutters_intersect_the_regions(tmp_path):
    mask = read_imaging_mask(
        tmp_path,
        regions=[create_region((0, 6, 31, 23))],
        ShutterShape=["RECTANGULAR", "CIRCULAR"],
        ShutterLeftVerticalEdge=10,
        ShutterRightVerticalEdge=20,
        ShutterUpperHorizontalEdge=1,
        ShutterLowerHorizontalEdge=19,
        CenterOfCircularShutter=[12, 16],
        RadiusOfCircularShutter=8,
    )
    expected = draw_box(9, 6, 19, 18) & ((ROWS - 11) ** 2 + (COLUMNS - 15) ** 2 <= 64)
    np.testing.assert_array_equal(mask, expected)


def test_polygonal_shutter_masks_its_interior(tmp_path):
    mask = read_imaging_mask(
        tmp_path, ShutterShape="POLYGONAL", VerticesOfThePolygonalShutter=[1, 1, 1, 21, 11, 1]
    )
    np.testing.assert_array_equal(mask, 2 * ROWS + COLUMNS <= 20)
