import numpy as np
import pytest

from osabench.metrics import (
    agreement,
    assd,
    dice,
    ejection_fraction,
    hd95,
    iou,
    spectrum,
    temporal_error,
)
from osabench.metrics.ejection import View

ROWS, COLUMNS = np.ogrid[-32:32, -32:32]
LARGE, SMALL = (np.hypot(ROWS / a, COLUMNS / b) <= 1 for a, b in [(25, 15), (21, 11)])


def bind_ef(method):
    return lambda ed, es, spacing=None: ejection_fraction([View(ed, es, spacing)], method)


EF_METRICS = {
    method: bind_ef(method) for method in ("biplane", "single-plane", "camus", "area", "voxels")
}
SPACING_METRICS = {"hd95": hd95, "assd": assd} | EF_METRICS
METRICS = SPACING_METRICS | {
    "dice": dice,
    "iou": iou,
    "temporal_error": lambda first, second: temporal_error([SMALL, first], [SMALL, second]),
}


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(
    "labels", [(1, 1), (np.uint8(255),) * 2, (1.0, 255), (3, 3), (True, 3), (65535, 2.0)]
)
def test_two_valued_masks_give_the_binary_result(name, labels):
    assert METRICS[name](LARGE * labels[0], SMALL * labels[1]) == METRICS[name](LARGE, SMALL)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (np.where(LARGE, 0.9, 0.1), "0.1, 0.9"),
        (LARGE * 0.5, "0.0, 0.5"),
        (np.where(LARGE, np.nan, 0), "nan"),
        (np.where(LARGE, np.inf, 0), "inf"),
        (LARGE * 1 + SMALL, "0, 1, 2"),
        (LARGE + 1, "1, 2"),
        (LARGE * -1, "-1, 0"),
        (None, "object"),
    ],
)
def test_non_binary_mask_error_names_argument_and_values(name, mask, values):
    with pytest.raises(ValueError, match=rf"^(prediction|views\[0\]\.ed).*{values}"):
        METRICS[name](mask, SMALL)
    with pytest.raises(ValueError, match=rf"^(truth|views\[0\]\.es).*{values}"):
        METRICS[name](SMALL, mask)


@pytest.mark.parametrize("name", METRICS)
def test_masks_of_different_classes_are_rejected(name):
    with pytest.raises(ValueError, match=r"label 2.*label 3"):
        METRICS[name](2 * LARGE, 3 * SMALL)


@pytest.mark.parametrize("name", SPACING_METRICS)
def test_spacing_accepts_an_array_or_a_scalar(name):
    metric = SPACING_METRICS[name]
    assert metric(LARGE, SMALL, np.array([0.3, 0.5])) == metric(LARGE, SMALL, (0.3, 0.5))
    assert metric(LARGE, SMALL, 0.3) == metric(LARGE, SMALL, (0.3, 0.3))


@pytest.mark.parametrize("name", SPACING_METRICS)
@pytest.mark.parametrize(
    "spacing", [(), (1,), (1, 1, 1), (0, 1), (1, -1), (np.nan, 1), (1, np.inf), "mm", [[1, 1]]]
)
def test_invalid_spacing_is_rejected(name, spacing):
    with pytest.raises(ValueError, match="spacing"):
        SPACING_METRICS[name](LARGE, SMALL, spacing)


@pytest.mark.parametrize("spacing", [(1, 2), (8, 1, 2)])
def test_voxel_ef_accepts_in_plane_and_volume_spacing(spacing):
    ef = EF_METRICS["voxels"](LARGE[None], SMALL[None], spacing)
    assert ef == pytest.approx(100 * (1 - SMALL.sum() / LARGE.sum()))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (temporal_error, ([LARGE], [LARGE]), "1 and 1"),
        (temporal_error, ([LARGE] * 2, [LARGE] * 3), "2 and 3"),
        (temporal_error, ([LARGE] * 2, [LARGE[1:]] * 2), "shape"),
        (ejection_fraction, ([],), "views"),
        (ejection_fraction, ([View(LARGE, SMALL)] * 3,), "views"),
        (ejection_fraction, ([View(LARGE, SMALL)], "simpson"), "simpson"),
        (ejection_fraction, ([View(np.stack([LARGE] * 2), np.stack([SMALL] * 2))],), "2-D"),
        (agreement, ([50], [50, 60]), "shape"),
        (agreement, ([], []), "shape"),
        (agreement, ([50, 60], [50, np.nan]), "true.*nan"),
        (spectrum, (np.full((2, 2), np.inf),), "matrices.*inf"),
    ],
)
def test_invalid_arguments_are_rejected(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
