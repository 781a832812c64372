import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.measure import regionprops

from osabench.clinical.findings import Findings
from osabench.clinical.plausibility import measure_shape
from osabench.data.readers.phantom import simulate_clip
from osabench.media.nifti import read_nifti
from osabench.metrics.components import extract_main_component
from osabench.metrics.ejection import View, ejection_fraction

ROWS, COLUMNS = np.ogrid[-64:64, -64:64]
PERIOD = 20


def draw_ellipse(length, width, row=0, column=0):
    return np.hypot((ROWS - row) / length, (COLUMNS - column) / width) <= 1


def generate_masks(draw=lambda scale: draw_ellipse(40 * scale, 24 * scale), beat_count=2):
    """Call `draw` with a scale that is 1 at frames 0, 20, ... and 0.75 at frames 10, 30, ..."""
    phases = 2 * np.pi * np.arange(beat_count * PERIOD) / PERIOD
    return np.stack([draw(0.875 + 0.125 * np.cos(phase)) for phase in phases])


def analyze_masks(masks, spacing=None, by_disks=True, frames=None):
    findings = Findings(spacing, None, by_disks)
    for frame, mask in zip(masks * np.uint8(200) if frames is None else frames, masks, strict=True):
        findings.add_frame(frame, mask)
    return findings


def assert_rejected(findings, reason=""):
    summary = findings.summarize()
    assert (summary["ef"], summary["beats"]) == (None, [])
    assert "not a plausible ventricle" in summary["note"]
    assert reason in summary["note"]
    assert {(row["volume_ml"], row["phase"]) for row in findings.get_rows()} == {(None, None)}


def get_ed_indices(findings):
    return [beat["ed"] for beat in findings.summarize()["beats"]]


@given(st.integers(0, 1000))
def test_shape_matches_regionprops(seed):
    rng = np.random.default_rng(seed)
    mask = draw_ellipse(*rng.uniform(15, 40, 2)) | draw_ellipse(*rng.uniform(12, 25, 4))
    for _ in range(2):  # The second pass measures the component alone.
        mask, shape = measure_shape(mask, extract_main_component(mask, np.ones(2)))
    [expected] = regionprops(mask.astype(int))
    assert (shape.area, *shape.centroid) == pytest.approx((expected.area, *expected.centroid))
    assert shape.solidity == pytest.approx(expected.solidity, abs=0.03)
    assert shape.elongation == pytest.approx(
        expected.axis_major_length / expected.axis_minor_length, rel=0.01
    )


IMPLAUSIBLE_SHAPES = {
    "fills the image": lambda scale: draw_ellipse(76 * scale, 76 * scale),
    "fragmented": lambda scale: (
        draw_ellipse(30 * scale, 15, column=-30) | draw_ellipse(28 * scale, 15, column=30)
    ),
    "irregular": lambda scale: draw_ellipse(50 * scale, 7) | draw_ellipse(7, 50 * scale),
    "elongated": lambda scale: draw_ellipse(60 * scale, 5 * scale),
    "border": lambda scale: draw_ellipse(60 * scale, 60 * scale, -64, -64),
    "drifts": lambda scale: draw_ellipse(30 * scale, 20 * scale, row=130 * (1 - scale)),
}


@pytest.mark.parametrize("by_disks", [True, False])
@pytest.mark.parametrize("reason", IMPLAUSIBLE_SHAPES)
def test_implausible_shape_gives_no_ef(reason, by_disks):
    masks = generate_masks(IMPLAUSIBLE_SHAPES[reason])
    assert_rejected(analyze_masks(masks, (0.5, 0.5), by_disks), reason)


@pytest.mark.parametrize(
    ("spacing", "by_disks", "reason"),
    [(2, True, "volume above"), (0.1, True, "EDV below"), (3, False, "area above")],
)
def test_implausible_physical_size_gives_no_ef(spacing, by_disks, reason):
    assert_rejected(analyze_masks(generate_masks(), (spacing, spacing), by_disks), reason)


def test_discontinuous_masks_give_no_ef():
    rng = np.random.default_rng(0)
    masks = generate_masks(lambda scale: draw_ellipse(25 * scale, 15, *rng.uniform(-35, 35, 2)))
    assert_rejected(analyze_masks(masks), "discontinuous")


def test_masks_that_move_on_a_still_image_give_no_ef():
    frames = [skimage.data.camera()[::4, ::4]] * 2 * PERIOD
    assert_rejected(analyze_masks(generate_masks(), frames=frames), "still image")


@pytest.mark.parametrize("name", ["camera", "coins", "brick", "gravel", "noise"])
def test_thresholded_photograph_or_noise_gives_no_ef(name):
    if name == "noise":
        image = gaussian_filter(np.random.default_rng(0).normal(size=(128, 128)), 6)
    else:
        image = getattr(skimage.data, name)()[:256:2, :256:2]
    masks = generate_masks(lambda scale: image < np.quantile(image, scale - 0.6))
    assert_rejected(analyze_masks(masks, (1, 1)))


def test_circular_ventricle_gives_the_analytic_area_ef():
    masks = generate_masks(lambda scale: draw_ellipse(20 * scale**3, 20 * scale**3))
    ef = analyze_masks(masks, (1.4, 1.4), by_disks=False).summarize()["ef"]
    assert ef == pytest.approx(100 * (1 - 0.75**6), abs=1)


@pytest.mark.parametrize("by_disks", [True, False])
def test_islands_do_not_change_the_summary(by_disks):
    masks = generate_masks()
    expected = analyze_masks(masks, (1, 1), by_disks).summarize()
    masks[10::PERIOD, :8, :8] = True
    assert analyze_masks(masks, (1, 1), by_disks).summarize() == expected


@pytest.mark.parametrize(
    "corrupt",
    [
        np.zeros_like,
        np.ones_like,
        lambda masks: masks & (abs(ROWS) > 3),
        lambda masks: masks & (ROWS < 7),
        lambda masks: np.roll(masks, 35, axis=-1),
    ],
    ids=["empty", "full", "split", "truncated", "displaced"],
)
@pytest.mark.parametrize(
    ("start", "stop", "excluded_ed"), [(39, 42, 40), (50, 51, 40), (49, 52, 40), (54, 57, None)]
)
def test_corrupt_frames_exclude_only_overlapping_or_adjacent_beats(
    corrupt, start, stop, excluded_ed
):
    masks = generate_masks(beat_count=4)
    masks[start:stop] = corrupt(masks[start:stop])
    findings = analyze_masks(masks, by_disks=False)
    assert get_ed_indices(findings) == [ed for ed in (0, 20, 40, 60) if ed != excluded_ed]
    assert findings.summarize()["ef"] == pytest.approx(100 * (1 - 0.75**2), abs=1)
    assert findings.get_rows()[start]["rejection"]


@pytest.mark.parametrize("patient", "abc")
def test_phantom_ef_matches_its_ed_and_es_masks(patient):
    clip = simulate_clip(0, patient, "4CH")
    order = np.arange(24) % 12
    masks = np.stack([clip.masks[index] > 0 for index in order])
    summary = analyze_masks(masks, clip.spacing, frames=clip.frames[order]).summarize()
    expected = ejection_fraction([View(masks[clip.ed], masks[clip.es], clip.spacing)])
    assert summary["ef"] == pytest.approx(expected, abs=2)


def test_camus_ef_matches_its_ed_and_es_masks(real_data):
    paths = sorted(real_data.glob("camus-video/*/*/*_half_sequence_gt.nii.gz"))
    assert paths
    for path in paths:
        labels = read_nifti(path)
        frames = read_nifti(path.with_name(path.name.replace("_gt", ""))).values.astype(np.uint8)
        masks, last = labels.values == 1, len(frames) - 1
        order = abs(np.arange(3 * last + last // 2) % (2 * last) - last)
        findings = analyze_masks(masks[order], labels.spacing, frames=frames[order])
        ed, es = sorted(masks[[0, -1]], key=np.count_nonzero, reverse=True)
        expected = ejection_fraction([View(ed, es, labels.spacing)])
        assert findings.summarize()["ef"] == pytest.approx(expected, abs=3), path.name
        assert not any(row["rejection"] for row in findings.get_rows()), path.name
