"""The input of a pass: an image, and features from the previous pass's probabilities."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from osabench_saab.refinement import keep_largest_component

RAY_OFFSETS = (-12, -6, -3, 3, 6, 12)


class View(NamedTuple):
    image: Tensor
    """[1, h, w] in [0, 1]."""
    prior: Tensor | None
    """The previous pass's probabilities [classes, h, w]."""
    window: tuple[slice, slice]
    """The rows and columns of the frame that `image` covers."""


class ViewSpec(NamedTuple):
    side: int
    """The side length of the crop around the heart, for passes after the first."""
    is_last: bool

    def create_view(self, frame: Tensor, prior: Tensor | None) -> View:
        if prior is not None:
            return _create_cropped_view(frame, prior, self.side)
        image = F.avg_pool2d(frame[None] / 255, 1 if self.is_last else 2)
        return View(image, None, (slice(None), slice(None)))


def _create_cropped_view(frame: Tensor, prior: Tensor, side: int) -> View:
    """Crop a square around the foreground of `prior`, normalized by its RMS intensity."""
    foreground = 1 - keep_largest_component(prior)[0]
    centre = (_compute_centroid(foreground**4) + 1) / 2 * len(frame)
    top, left = (centre - side / 2).round().clamp(0, len(frame) - side).int().tolist()
    window = slice(top, top + side), slice(left, left + side)
    image, weights = frame[window].float(), foreground[window] ** 4 + 1e-4
    rms = ((image**2 * weights).sum() / weights.sum()).sqrt().clamp(min=1)
    return View((0.4 * image / rms).clamp(max=1)[None], prior[:, *window], window)


def create_grid(side: int) -> Tensor:
    """Return the centres of `side` x `side` cells, [side², 2], as (x, y) in [-1, 1]."""
    centres = (2 * torch.arange(side) + 1) / side - 1
    return torch.cartesian_prod(centres, centres).flip(1)


def sample_points(maps: Tensor, points: Tensor) -> Tensor:
    """Interpolate `maps` [C, h, w] bilinearly at `points` [P, 2], and return [P, C]."""
    sampled = F.grid_sample(
        maps[None], points[None, None], padding_mode="border", align_corners=False
    )
    return sampled[0, :, 0].T


def compute_context(view: View, points: Tensor, *, position: bool) -> list[Tensor]:
    """Return features of each point's position in `view`, and relative to `view.prior`."""
    columns = [points, points.norm(dim=1, keepdim=True)] if position else []
    if view.prior is not None:
        columns.append(sample_points(view.prior, points))
        blurred = view.prior[1:]
        for _ in range(3):
            blurred = F.avg_pool2d(blurred, 2, ceil_mode=True)
            columns.append(sample_points(F.avg_pool2d(blurred, 3, 1, 1), points))
        for structure in view.prior[1:]:
            radius = structure.mean().sqrt() + 1e-3
            offset = points - _compute_centroid(structure**2).flip(0)
            distance = offset.norm(dim=1, keepdim=True)
            mean_intensity = (view.image * structure**2).sum() / ((structure**2).sum() + 1e-6)
            columns += [distance, distance / radius, radius.expand_as(distance)]
            columns.append(sample_points(view.image, points) - mean_intensity)
        # Sample at RAY_OFFSETS pixels along the ray from the last structure's centroid.
        ray_step = offset / distance.clamp(min=1e-3) * 2 / view.image.shape[-1]
        ray_maps = torch.cat([F.avg_pool2d(view.image, 3, 1, 1) - mean_intensity, view.prior[1:]])
        columns += [sample_points(ray_maps, points + steps * ray_step) for steps in RAY_OFFSETS]
    return columns


def _compute_centroid(weights: Tensor) -> Tensor:
    """Return (y, x) in [-1, 1], or (0, 0) if all `weights` are zero."""
    centres = (2 * torch.arange(len(weights)) + 1) / len(weights) - 1
    moments = torch.stack([weights.sum(1) @ centres, weights.sum(0) @ centres])
    return moments / (weights.sum() + 1e-6)
