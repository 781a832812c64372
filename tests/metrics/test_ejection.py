import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr

from osabench.data.readers.info import InfoFile
from osabench.data.readers.phantom import create_heart, simulate_clip
from osabench.media.nifti import read_nifti
from osabench.metrics.ejection import View, agreement, compute_volumes, ejection_fraction


def draw_ellipse(long_radius, short_radius, spacing=(0.3, 0.3), degrees=0):
    y, x = np.meshgrid(*(np.arange(-50, 50, step) for step in spacing), indexing="ij")
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return ((y * cos + x * sin) / long_radius) ** 2 + ((x * cos - y * sin) / short_radius) ** 2 <= 1


@given(st.floats(0.2, 0.4), st.floats(0.2, 0.4), st.floats(-180, 180))
def test_disk_volume_matches_an_ellipsoid_at_any_rotation_and_spacing(row, column, degrees):
    spacing = row, column
    view = View(
        draw_ellipse(40, 25, spacing, degrees), draw_ellipse(35, 18, spacing, degrees), spacing
    )
    assert compute_volumes([view, view]) == pytest.approx((104.7, 47.5), rel=0.01)
    assert ejection_fraction([view], "single-plane") == pytest.approx(54.6, abs=0.5)


def test_biplane_multiplies_the_diameters_of_both_views():
    wide, narrow = (
        View(draw_ellipse(40, r), draw_ellipse(35, r - 5), (0.3, 0.3)) for r in (25, 15)
    )
    assert compute_volumes([wide, narrow])[0] == pytest.approx(
        4 / 3 * np.pi * 40 * 25 * 15 / 1000, rel=0.01
    )


def test_camus_method_uses_the_ed_length_for_both_phases():
    view = View(draw_ellipse(40, 25), draw_ellipse(30, 25), (0.3, 0.3))
    assert ejection_fraction([view], "biplane") == pytest.approx(25, abs=0.5)
    # The diameters are equal, so only the disk height can differ between the phases.
    assert ejection_fraction([view], "camus") == pytest.approx(0, abs=3)


def test_area_ef_is_the_fractional_area_change():
    view = View(draw_ellipse(40, 25), draw_ellipse(35, 18))
    assert ejection_fraction([view], "area") == pytest.approx(37, abs=0.1)


@pytest.mark.parametrize("method", ["biplane", "single-plane", "camus", "area"])
def test_empty_ed_mask_gives_ef_0_and_empty_es_mask_gives_100(method):
    empty, single_pixel = np.zeros((9, 9), bool), np.eye(9, k=8, dtype=bool)
    assert ejection_fraction([View(empty, single_pixel)], method) == 0
    assert ejection_fraction([View(~empty, empty)], method) == 100
    assert np.isfinite(ejection_fraction([View(single_pixel, empty)], method))


@pytest.mark.parametrize("patient", ["a", "b", "c", "d"])
def test_phantom_mask_volumes_match_the_analytic_volumes(patient):
    heart, clips = (
        create_heart(0, patient),
        [simulate_clip(0, patient, view) for view in ("2CH", "4CH")],
    )
    views = [View(clip.masks[clip.ed] > 0, clip.masks[clip.es] > 0, clip.spacing) for clip in clips]
    edv, esv = heart.compute_volume_ml(0), heart.compute_volume_ml(5 / 12)
    assert compute_volumes(views) == pytest.approx((edv, esv), rel=0.04)
    assert ejection_fraction(views) == pytest.approx(100 * (1 - esv / edv), abs=2)


BIPLANE_EFS = [64.0, 49.3, 55.4, 62.1, 53.5, 56.0, 52.0, 37.1, 30.5, 56.8]


@pytest.mark.parametrize(("patient_number", "expected_ef"), list(enumerate(BIPLANE_EFS, 1)))
def test_ef_matches_the_camus_reference_values(real_data, patient_number, expected_ef):
    directory, views = real_data / "camus-ef" / f"patient{patient_number:04d}", []
    for view in ("2CH", "4CH"):
        ed, es = (
            read_nifti(directory / f"{directory.name}_{view}_{phase}_gt.nii.gz")
            for phase in ("ED", "ES")
        )
        views.append(View(ed.values == 1, es.values == 1, ed.spacing))
    published = float(InfoFile(directory / "Info_2CH.cfg").get_text("EF"))
    assert ejection_fraction(views, "camus") == pytest.approx(published, abs=2)
    assert ejection_fraction(views, "biplane") == pytest.approx(expected_ef, abs=3)


def test_agreement_matches_scipy_and_known_values():
    predicted, true = [52, 40, 66], [50, 42, 60]
    result = agreement(predicted, true)
    assert result.corr == pytest.approx(pearsonr(predicted, true).statistic)
    assert (result.bias, result.sd, result.mae) == pytest.approx((2, 4, 10 / 3))
    assert result.limits == pytest.approx((-5.84, 9.84))
    assert agreement([50], [55]) == (None, -5, None, 5, None)
