"""Post-processing of per-pixel class probabilities [classes, H, W]."""

import numpy as np
import torch
from scipy.ndimage import label
from torch import Tensor
from torch.nn import functional as F

WINDOW_RADIUS = 2
ITERATION_COUNT = 5
SMOOTHNESS_WEIGHT, SMOOTHNESS_SIGMA = 0.4, 1.0
APPEARANCE_WEIGHT, APPEARANCE_SIGMA, INTENSITY_SIGMA = 0.2, 2.0, 0.06


def apply_crf(probabilities: Tensor, image: Tensor) -> Tensor:
    """Run mean-field inference in a windowed Potts model, given `image` [H, W] in [0, 1]."""
    offsets = torch.arange(-WINDOW_RADIUS, WINDOW_RADIUS + 1) ** 2
    distance = (offsets[:, None] + offsets)[:, :, None, None]
    contrast = (_unfold_windows(image[None])[0] - image) ** 2
    smoothness = SMOOTHNESS_WEIGHT * torch.exp(-distance / (2 * SMOOTHNESS_SIGMA**2))
    appearance = torch.exp(
        -distance / (2 * APPEARANCE_SIGMA**2) - contrast / (2 * INTENSITY_SIGMA**2)
    )
    kernel = (smoothness + APPEARANCE_WEIGHT * appearance) * (distance > 0)
    unary = probabilities.clamp(min=1e-6).log()
    for _ in range(ITERATION_COUNT):
        probabilities = (unary + (kernel * _unfold_windows(probabilities)).sum((1, 2))).softmax(0)
    return probabilities


def keep_largest_component(probabilities: Tensor) -> Tensor:
    """Set all foreground outside the largest connected component to background."""
    components, component_count = label((probabilities.max(0).indices > 0).numpy())
    if component_count < 2:
        return probabilities
    largest = 1 + np.bincount(components.ravel())[1:].argmax()
    is_island = torch.from_numpy((components > 0) & (components != largest))
    return probabilities.where(~is_island, torch.eye(len(probabilities))[0, :, None, None])


def _unfold_windows(maps: Tensor) -> Tensor:
    """[C, H, W] -> each pixel's neighbours, [C, window, window, H, W]."""
    padded = F.pad(maps, (WINDOW_RADIUS,) * 4, "replicate")
    return padded.unfold(1, maps.shape[1], 1).unfold(2, maps.shape[2], 1)
