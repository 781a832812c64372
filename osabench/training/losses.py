"""Cross-entropy plus soft Dice, on all pixels or on points sampled by uncertainty.

Logits are [M, classes, h, w], and targets [M, classes, H, W]. A pixel's targets sum to its weight,
which is 0 if it is ignored or its frame has no mask.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

OVERSAMPLING_RATIO = 3
IMPORTANCE_SAMPLING_RATIO = 0.75


def compute_point_loss(logits: Tensor, targets: Tensor, candidates: Tensor) -> Tensor:
    logits = logits.float()
    points = select_points(logits.detach(), candidates)
    return _compute_loss(_sample_at_points(logits, points), _sample_at_points(targets, points))


def compute_dense_loss(logits: Tensor, targets: Tensor) -> Tensor:
    resized = F.interpolate(logits.float().contiguous(), targets.shape[2:], mode="bilinear")
    return _compute_loss(resized.flatten(2), targets.flatten(2))


def compute_coarse_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute the cross-entropy against `targets`, average-pooled to the size of `logits`."""
    pooled = F.avg_pool2d(targets, targets.shape[-1] // logits.shape[-1])
    return _compute_cross_entropy(logits.float().log_softmax(1), pooled)


def draw_candidates(frame_count: int, point_count: int, device: torch.device) -> Tensor:
    """Draw uniform coordinates [M, OVERSAMPLING_RATIO + 1, point_count, 2] in [-1, 1]."""
    return 2 * torch.rand(frame_count, OVERSAMPLING_RATIO + 1, point_count, 2, device=device) - 1


def select_points(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return coordinates [M, point_count, 2]: lowest-margin ones, and then uniform ones."""
    uncertain_count = int(IMPORTANCE_SAMPLING_RATIO * candidates.shape[2])
    uniform, ranked = candidates[:, 0, uncertain_count:], candidates[:, 1:].flatten(1, 2)
    top_logits = _sample_at_points(logits, ranked).topk(2, dim=1).values
    indices = (top_logits[:, 1] - top_logits[:, 0]).topk(uncertain_count).indices
    return torch.cat([ranked.take_along_dim(indices[..., None], 1), uniform], 1)


def compute_dice_loss(predicted: Tensor, expected: Tensor) -> Tensor:
    """Compute the soft Dice loss of probabilities [M, classes, P], excluding the background."""
    weights = expected.sum(1, keepdim=True)
    predicted, expected = predicted[:, 1:] * weights, expected[:, 1:]
    dice = (2 * (predicted * expected).sum(2) + 1) / ((predicted + expected).sum(2) + 1)
    # A frame without any weight has a Dice of 1.
    return (1 - dice).mean(1).sum() / (weights.sum((1, 2)) > 0).sum().clamp(min=1)


def _compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    log_probabilities = logits.log_softmax(1)
    cross_entropy = _compute_cross_entropy(log_probabilities, targets)
    return cross_entropy + compute_dice_loss(log_probabilities.exp(), targets)


def _compute_cross_entropy(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    return -(log_probabilities * targets).sum() / targets.sum().clamp(min=1)


def _sample_at_points(maps: Tensor, points: Tensor) -> Tensor:
    grid = points[:, None]
    return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)[:, :, 0]
