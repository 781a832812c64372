"""Rendering a batch on the device: each frame's pose, gain, gamma, shadow and sector."""

from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor
from torch.nn import functional as F

from osabench.core.clip import IGNORE_LABEL
from osabench.core.model import Training
from osabench.core.protocol import Protocol
from osabench.data.shadows import compute_polar_grid, shade_grid
from osabench.data.streams import create_sector
from osabench.training.batches import Inputs, draw_frame_batch, load_step_inputs
from osabench.training.clip_store import ClipStore


class BatchRenderer:
    def __init__(self, protocol: Protocol, device: torch.device) -> None:
        self.protocol, shape = protocol, (protocol.data.size, protocol.data.size)
        self._radius, self._degrees, self._outside = (
            torch.tensor(grid, dtype=torch.float32, device=device)
            for grid in (*compute_polar_grid(shape), ~create_sector(shape))
        )

    def render_frames(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Return frames [T, B, H, W] in [0, 1], and coverage [M, labels, H, W] to match."""
        settings, effects, indices = (
            self.protocol.train,
            inputs["effects"],
            inputs["output_indices"],
        )
        frames = inputs["frames"].flatten(0, 1)[:, None] / 255
        log_gain, log_gamma, *_, center, half_angle, has_sector = effects.T[4:, :, None, None, None]
        transmission: Tensor | int = 1
        if settings.shadows:
            is_wedge = self.protocol.data.sector or not settings.tracks
            transmission = shade_grid(
                torch, self._radius, self._degrees, center, half_angle, is_wedge
            )
        # A clip's shadow moves with its anatomy, and a stream's stays with the probe.
        if settings.shadows and not settings.tracks:
            frames = frames * transmission
        grid = self._create_grid(effects)
        frames = F.grid_sample(frames, grid, align_corners=False)
        frames = (frames ** log_gamma.exp() * log_gain.exp()).clamp(0, 1)
        coverage = F.grid_sample(inputs["coverage"] / 255, grid[indices], align_corners=False)
        if settings.tracks:
            sector = 1 - has_sector * self._outside
            frames, coverage = frames * transmission * sector, coverage * sector[indices]
        return frames.view_as(inputs["frames"]), coverage

    def compute_targets(self, coverage: Tensor, is_labelled: Tensor) -> Tensor:
        """Return [M, classes, H, W]. A pixel's sum is its weight in the loss."""
        background = (1 - coverage.sum(1, keepdim=True)).clamp(min=0)
        targets = torch.cat([background, coverage], 1)[:, : self.protocol.data.classes]
        return targets * is_labelled[:, None, None, None]

    def _create_grid(self, effects: Tensor) -> Tensor:
        """Return the source coordinates [N, H, W, 2] of each pixel, in [-1, 1]."""
        angle, log_zoom, shift_x, shift_y = effects.T[:4]
        cos, sin = angle.cos() * log_zoom.exp(), angle.sin() * log_zoom.exp()
        matrix = (torch.stack([cos, -sin, sin, cos], 1) + effects[:, 6:10]).view(-1, 1, 1, 2, 2)
        size = self.protocol.data.size
        centers = (2 * torch.arange(size, device=effects.device)[:, None] + 1) / size - 1
        shift = 2 * torch.stack([shift_x, shift_y], 1)[:, None, None]
        return (matrix[..., 0] * centers + shift) + matrix[..., 1] * centers[:, None]


def labelled_frames(training: Training) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the augmented labelled training frames and their masks, uint8 [H, W], indefinitely."""
    protocol, cpu = training.protocol, torch.device("cpu")
    renderer, store = BatchRenderer(protocol, cpu), ClipStore([], protocol.data, cpu)
    for step in count():
        batch = draw_frame_batch(training, store, step, 0)
        inputs = load_step_inputs(batch, len(batch.labelled_indices), training.seed, step)
        frames, coverage = renderer.render_frames(inputs)
        images = (255 * frames.flatten(0, 1)[inputs["output_indices"]]).round().byte()
        targets = renderer.compute_targets(coverage, inputs["is_labelled"])
        masks = targets.max(1).indices.byte().masked_fill(targets.sum(1) < 0.5, IGNORE_LABEL)
        yield from zip(images, masks, strict=True)
