from unittest import mock

import medpy.metric
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from osabench.metrics import assd, dice, hd95, iou, temporal_error

# MONAI's networks still use this decorator, which torch has removed. Its metrics do not.
with mock.patch("torch.jit.interface", lambda cls: cls, create=True):
    import monai.metrics

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@given(
    st.integers(0, 10_000),
    st.sampled_from([(31, 44), (20, 9), (5, 17, 12)]),
    st.lists(st.floats(0.2, 8), min_size=3, max_size=3),
)
def test_metrics_match_monai_and_medpy(seed, shape, spacing):
    fields = gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, *shape)), (0, *[2] * len(shape))
    )
    first, second = (field > np.quantile(field, 0.7) for field in fields)
    spacing = spacing[: len(shape)]
    pair = [torch.tensor(mask)[None, None] for mask in (first, second)]
    monai_hd95 = monai.metrics.compute_hausdorff_distance(
        *pair, True, percentile=95, spacing=spacing
    )
    monai_assd = monai.metrics.compute_average_surface_distance(*pair, True, True, spacing=spacing)
    assert hd95(first, second, spacing) == pytest.approx(monai_hd95.item(), rel=1e-4)
    assert assd(first, second, spacing) == pytest.approx(monai_assd.item(), rel=1e-4)
    assert hd95(first, second, spacing, pooled=True) == pytest.approx(
        medpy.metric.hd95(first, second, spacing)
    )
    assert assd(first, second, spacing) == pytest.approx(medpy.metric.assd(first, second, spacing))
    assert dice(first, second) == pytest.approx(100 * medpy.metric.dc(first, second))
    assert iou(first, second) == pytest.approx(100 * medpy.metric.jc(first, second))


def test_pooled_hd95_is_insensitive_to_a_small_island():
    truth = np.zeros((64, 64), bool)
    truth[10:30, 10:30] = True
    prediction = truth.copy()
    prediction[50:52, 50:53] = True
    assert hd95(prediction, truth) == pytest.approx(30.378, abs=1e-3)
    assert hd95(prediction, truth, pooled=True) == 0


def test_empty_masks_give_the_documented_scores():
    empty, full = np.zeros((30, 20), bool), np.ones((30, 20), bool)
    assert (dice(empty, empty), iou(empty, empty), hd95(empty, empty)) == (100, 100, 0)
    assert (dice(empty, full), hd95(empty, full, (1, 2)), assd(full, empty, (1, 2))) == (0, 50, 50)


def test_shape_mismatch_is_rejected():
    with pytest.raises(ValueError, match="shape"):
        dice(np.ones((1, 4)), np.ones((4, 4)))


def test_temporal_error_is_the_mean_difference_of_consecutive_dice():
    constant, shifted = np.array([1, 1, 0]), np.array([0, 1, 1])
    assert temporal_error([constant, shifted, shifted], [constant] * 3) == 25
    assert temporal_error([constant] * 3, [constant, shifted, shifted]) == 25
    assert temporal_error([constant, shifted], [shifted, constant]) == 0
