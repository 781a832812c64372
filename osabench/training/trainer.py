"""The training loop, which is the same for every recurrent model."""

import math
import os
from collections.abc import Sequence
from itertools import count
from time import perf_counter

import torch
from torch import Tensor

from osabench.core.model import Trained, Training
from osabench.core.protocol import TrainSettings
from osabench.nn.network import Network
from osabench.nn.trunk import Encoder
from osabench.training.batches import (
    Batch,
    BatchSampler,
    Inputs,
    load_step_inputs,
    select_output_count,
)
from osabench.training.checkpoint import Checkpoint, TrainingProgress
from osabench.training.recompute import enable_activation_checkpointing
from osabench.training.step import TrainingStep
from osabench.training.step_graph import capture_training_step
from osabench.training.validation import compute_validation_loss, is_validation_due
from osabench.utils.checkpoint_request import is_checkpoint_requested
from osabench.utils.errors import DivergenceError
from osabench.utils.hashing import compute_digest, derive_seed
from osabench.utils.prefetch import prefetch_items

WARMUP_FRACTION = 0.1
BLOCK_STEPS = {"cpu": 1, "cuda": 8}
"""Losses are read after this many steps, since the host must wait for the device to do so."""


def train_network(
    network: Network,
    training: Training,
    plugin_lr_scale: float,
    sampler: BatchSampler,
    validation_batches: Sequence[Batch] = (),
) -> Trained:
    protocol, device, seed = training.protocol, training.device, training.seed
    init_digest = network.digest_initial_weights()
    is_encoder_trained = all(p.requires_grad for p in network.trunk.encoder.parameters())
    if protocol.train.freeze_stride4 and is_encoder_trained:
        freeze_stride4(network.trunk.encoder)
    if protocol.train.checkpointing:
        enable_activation_checkpointing(network.trunk.encoder.backbone)
    step = TrainingStep(network, protocol, device, plugin_lr_scale)
    checkpoint = Checkpoint(training.checkpoint, network, step.optimizer, step.scaler)
    progress = checkpoint.restore()
    checkpoint_interval = float(os.environ.get("OSABENCH_CHECKPOINT_SECONDS", 60))
    resumed_seconds = last_save_seconds = progress.seconds
    output_count = select_output_count(sampler)

    def get_budget_fraction(index: int) -> float:
        budget = protocol.budget
        return progress.seconds / budget.seconds if budget.seconds else index / budget.steps

    def load_batch(index: int) -> tuple[Inputs, str]:
        batch = sampler(index, min(get_budget_fraction(index), 1))
        return load_step_inputs(batch, output_count, seed, index), batch.digest

    captured_step = None
    if device.type == "cuda" and protocol.train.cuda_graph:
        captured_step = capture_training_step(step, [load_batch(index)[0] for index in range(2)])
    batches = prefetch_items(map(load_batch, count(len(progress.losses))), 1)
    while (block_fraction := get_budget_fraction(first_index := len(progress.losses))) < 1:
        training.progress(block_fraction)
        losses: list[Tensor] = []
        start_time = perf_counter()
        for index in range(first_index, first_index + BLOCK_STEPS[device.type]):
            if (budget_fraction := get_budget_fraction(index)) >= 1:
                break
            inputs, batch_digest = next(batches)
            step.optimizer.set_lr_factor(compute_lr_factor(protocol.train, budget_fraction))
            torch.manual_seed(derive_seed("plugin", seed, index))
            losses.append((captured_step or step)(inputs))
            progress.data_digest = compute_digest(progress.data_digest, batch_digest)
        _record_losses(torch.stack(losses).tolist(), progress, training)
        progress.seconds += perf_counter() - start_time

        step_count = len(progress.losses)
        if validation_batches and is_validation_due(
            block_fraction, get_budget_fraction(step_count)
        ):
            value = compute_validation_loss(step, validation_batches, output_count)
            training.log_scalar("loss/validation", value, step_count)
            progress.validation_losses += [(step_count, value)] * math.isfinite(value)
        if progress.seconds - last_save_seconds >= checkpoint_interval or is_checkpoint_requested():
            checkpoint.save(progress)
            last_save_seconds = progress.seconds

    batches.close()
    mode = "CUDA graph" if captured_step else "eager"
    return Trained(
        weights=network.state_dict(),
        seconds=progress.seconds,
        steps=len(progress.losses),
        resumed=resumed_seconds,
        init_digest=init_digest,
        data_digest=progress.data_digest,
        losses=progress.losses,
        validation_losses=progress.validation_losses,
        precision=step.precision,
        mode=mode if device.type == "cuda" else None,
    )


def _record_losses(losses: list[float], progress: TrainingProgress, training: Training) -> None:
    for step_number, loss in enumerate(losses, len(progress.losses) + 1):
        if not math.isfinite(loss):
            raise DivergenceError(f"the loss is not finite at step {step_number}")
        progress.losses.append(loss)
        training.log_scalar("loss/train", loss, step_number)


def freeze_stride4(encoder: Encoder) -> None:
    """Freeze the layers up to stride 4, whose backward pass needs the most memory bandwidth."""
    parameters = list(encoder.eval().parameters())
    stride4 = encoder(torch.zeros(1, encoder.size, encoder.size)).stride4
    gradients = torch.autograd.grad(stride4.sum(), parameters, allow_unused=True)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.requires_grad_(gradient is None)


def compute_lr_factor(settings: TrainSettings, budget_fraction: float) -> float:
    """Return lr / peak lr at `budget_fraction`: a linear warm-up, then a linear decay to zero."""
    if settings.schedule == "constant":
        return 1
    warmup_factor = 0.04 + 0.96 * budget_fraction / WARMUP_FRACTION
    return min(warmup_factor, (1 - budget_fraction) / (1 - WARMUP_FRACTION))
