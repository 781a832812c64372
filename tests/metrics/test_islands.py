import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation
from skimage.measure import find_contours, label, regionprops

from osabench.metrics.components import extract_main_component
from osabench.metrics.ejection import View, ejection_fraction

ROWS, COLUMNS = np.ogrid[-64:64, -64:64]
MASKS = {
    phase: (np.hypot(ROWS / length, COLUMNS / width) <= 1) & (ROWS < 20)
    for phase, length, width in [("ed", 40, 22), ("es", 33, 16)]
}
DISK_METHODS = ["biplane", "single-plane", "camus"]


def compute_ef(method, **masks):
    return ejection_fraction([View(**MASKS | masks, spacing=(0.9, 1.1))], method)


@pytest.mark.parametrize("method", DISK_METHODS)
@given(st.sampled_from(["ed", "es"]), st.integers(0, 120), st.integers(0, 120))
def test_island_does_not_change_ef(method, phase, top, left):
    island = np.zeros((128, 128), bool)
    island[top : top + 8, left : left + 8] = True
    assume(not (binary_dilation(island) & MASKS[phase]).any())
    assert compute_ef(method, **{phase: MASKS[phase] | island}) == compute_ef(method)


@pytest.mark.parametrize("method", DISK_METHODS)
@pytest.mark.parametrize("phase", MASKS)
@pytest.mark.parametrize("defect", ["line", "enclosing ring", "hole", "comb hole", "corner island"])
def test_thin_islands_and_holes_do_not_change_ef(method, phase, defect):
    mask = MASKS[phase].copy()
    match defect:
        case "line":
            mask[120] = mask[:120, 3] = True
        case "enclosing ring":
            mask[[1, -2]] = mask[:, [1, -2]] = True
        case "hole":
            mask[66:80, 55:66] = False
        case "comb hole":
            mask[50:80:2, 54:74] = mask[50:80, 54] = False
        case "corner island":
            left = np.flatnonzero(mask[83])[-1] + 1
            mask[84:92, left : left + 8] = True
    assert compute_ef(method, **{phase: mask}) == compute_ef(method)


@pytest.mark.parametrize("method", ["area", "voxels"])
def test_pixel_count_methods_include_islands(method):
    es = MASKS["es"].copy()
    es[:8, :8] = True
    assert compute_ef(method, es=es) == pytest.approx(100 * (1 - es.sum() / MASKS["ed"].sum()))


@given(st.integers(0, 10_000), st.integers(1, 12), st.sampled_from([0.4, 0.6, 0.95]))
def test_component_and_contour_match_scikit_image(seed, height, density):
    mask = np.random.default_rng(seed).random((height, 9)) < density
    mask[-1, 4] = True
    largest = max(regionprops(label(mask, connectivity=1)), key=lambda region: region.area)
    component = extract_main_component(mask, np.ones(2))
    assert component.offset == largest.bbox[:2]
    np.testing.assert_array_equal(component.mask, largest.image_filled)
    [expected] = find_contours(np.pad(largest.image_filled, 1), 0.5)
    np.testing.assert_array_equal(component.contour, expected - 1 + component.offset)
