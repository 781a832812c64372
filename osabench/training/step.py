"""One training step. It never waits for the device, and always runs the same operators."""

import math
from functools import partial

import torch
from torch import Tensor

from osabench.core.protocol import Protocol
from osabench.nn.network import Network
from osabench.nn.trunk import FeaturePyramid
from osabench.training import losses
from osabench.training.augment import BatchRenderer
from osabench.training.batches import Inputs
from osabench.training.optimizer import create_optimizer
from osabench.utils.devices import autocast, select_precision

COARSE_LOSS_WEIGHT = 0.5


class TrainingStep:
    def __init__(
        self, network: Network, protocol: Protocol, device: torch.device, plugin_lr_scale: float
    ) -> None:
        self.network, self.protocol, self.device = network.to(device).train(), protocol, device
        self.precision = select_precision(protocol.network.precision, device)
        lr_scale = plugin_lr_scale * protocol.train.plugin_lr_scale
        self.optimizer = create_optimizer(network, protocol.train, lr_scale)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == "float16")
        self._renderer = BatchRenderer(protocol, device)

    def __call__(self, inputs: Inputs) -> Tensor:
        loss = self.compute_loss(inputs)
        self.optimizer.minimize_loss(loss, self.scaler, self.protocol.train.clip_norm)
        return loss.detach()

    def compute_loss(self, inputs: Inputs) -> Tensor:
        """The points and the dropout draw from torch's generator before any plugin can."""
        protocol, indices = self.protocol, inputs["output_indices"]
        compute_mask_loss = losses.compute_dense_loss
        if density := protocol.train.point_density:
            point_count = math.ceil(density * protocol.data.size**2)
            candidates = losses.draw_candidates(len(indices), point_count, self.device)
            compute_mask_loss = partial(losses.compute_point_loss, candidates=candidates)
        if "frames" in inputs:
            frames, coverage = self._renderer.render_frames(inputs)
            forward = partial(self.network, frames)
            is_all_decoded = len(indices) == math.prod(frames.shape[:2])
        else:
            features = FeaturePyramid(*(inputs[name] for name in FeaturePyramid._fields))
            forward = partial(self.network.forward_features, features, protocol.train.batch)
            coverage, is_all_decoded = inputs["coverage"] / 255, False
        with autocast(self.precision, self.device):
            output = forward(None, None if is_all_decoded else indices)
        targets = self._renderer.compute_targets(coverage, inputs["is_labelled"])
        loss = compute_mask_loss(output.logits, targets)
        loss = loss + COARSE_LOSS_WEIGHT * losses.compute_coarse_loss(output.coarse_logits, targets)
        return loss if output.memory_loss is None else loss + output.memory_loss
