import math

import pytest
import torch

from osabench.training.losses import (
    compute_coarse_loss,
    compute_dense_loss,
    compute_dice_loss,
    compute_point_loss,
    draw_candidates,
    select_points,
)
from support.tiny import CPU


def test_three_quarters_of_points_have_the_lowest_margin():
    ramp = torch.linspace(-1, 1, 64).expand(1, 1, 64, 64)
    torch.manual_seed(0)
    points = select_points(torch.cat([ramp, -ramp], 1), draw_candidates(1, 2000, CPU))
    # The quarter of the candidates with the lowest margin is the band |x| < 1/4.
    assert points[0, :1500, 0].abs().max() == pytest.approx(0.25, abs=0.02)
    assert points[0, 1500:, 0].abs().mean() == pytest.approx(0.5, abs=0.05)


def test_dice_loss_is_smoothed_and_excludes_background():
    foreground = torch.tensor([[0.75, 0.25, 0.25, 0.25], [1, 0, 0, 0]])
    predicted, expected = torch.stack([1 - foreground, foreground], 1).split(1)
    # 1 - (2 * 0.75 + 1) / (1.5 + 1 + 1)
    assert compute_dice_loss(predicted, expected) == pytest.approx(2 / 7)


def test_point_loss_is_cross_entropy_plus_dice():
    targets = torch.tensor([0.0, 1])[None, :, None, None].expand(1, 2, 8, 8)
    loss = compute_point_loss(torch.zeros(1, 2, 2, 2), targets, draw_candidates(1, 100, CPU))
    assert loss == pytest.approx(math.log(2) + 1 - 101 / 151)


def test_coarse_loss_is_cross_entropy_with_area_fractions():
    # The foreground covers 1/4 of the left cell and all of the right cell.
    foreground = torch.tensor([[1.0, 0, 1, 1], [0, 0, 1, 1]])
    targets = torch.stack([1 - foreground, foreground])[None]
    probabilities = torch.tensor([[[[0.8, 0.4]], [[0.2, 0.6]]]])
    expected = -(0.75 * math.log(0.8) + 0.25 * math.log(0.2) + math.log(0.6)) / 2
    assert compute_coarse_loss(probabilities.log(), targets) == pytest.approx(expected)


def test_dense_loss_matches_torch():
    generator = torch.Generator().manual_seed(0)
    logits, targets = (torch.randn(2, 3, n, n, generator=generator) for n in (4, 16))
    resized, targets = (
        torch.nn.functional.interpolate(logits, 16, mode="bilinear"),
        targets.softmax(1),
    )
    expected = torch.nn.functional.cross_entropy(resized, targets)
    expected += compute_dice_loss(resized.softmax(1).flatten(2), targets.flatten(2))
    torch.testing.assert_close(compute_dense_loss(logits, targets), expected)


def test_ignored_pixels_count_as_if_cropped():
    generator = torch.Generator().manual_seed(0)
    logits, targets = torch.randn(2, 2, 3, 8, 8, generator=generator)
    padded = targets.softmax(1)
    padded[..., 4:] = 0
    for compute_loss in (compute_dense_loss, compute_coarse_loss):
        expected = compute_loss(logits[..., :4], padded[..., :4])
        torch.testing.assert_close(compute_loss(logits, padded), expected)
    compute_point_loss(logits.requires_grad_(), padded, draw_candidates(2, 200, CPU)).backward()
    assert logits.grad[..., :4].abs().max() > 1e-3
    assert logits.grad[..., 5:].abs().max() < 1e-8


@pytest.mark.parametrize("compute_loss", [compute_dense_loss, compute_coarse_loss])
def test_frames_without_weight_change_no_loss(compute_loss):
    torch.manual_seed(0)
    logits, targets = torch.randn(4, 3, 4, 4), torch.randn(4, 3, 16, 16).softmax(1)
    targets[2:] = 0
    expected = compute_loss(logits[:2], targets[:2])
    torch.testing.assert_close(compute_loss(logits, targets), expected)
