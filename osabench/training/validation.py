"""The validation curve: the loss on fixed validation batches, at a few points of the budget."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean

import torch
from torch import nn

from osabench.core.model import Training
from osabench.data.feature_set import FrameEncoder
from osabench.training.batches import Batch, draw_frame_batch, load_step_inputs
from osabench.training.clip_store import ClipStore
from osabench.training.feature_pool import FeaturePool, open_feature_pool
from osabench.training.step import TrainingStep
from osabench.utils.hashing import compute_digest, derive_seed

POINT_COUNT = 8
STEPS_PER_BATCH = 80
"""A batch costs a third of a step at each point, so the curve adds about 3 % to training."""
MAX_BATCH_COUNT = 8


def draw_validation_batches(training: Training, encoder: FrameEncoder | None = None) -> list[Batch]:
    """They are the same for every model and seed. With `encoder`, they are of cached features."""
    protocol = training.protocol
    if not training.val:
        return []
    steps = range(min(max(protocol.budget.steps // STEPS_PER_BATCH, 1), MAX_BATCH_COUNT))
    frozen = protocol.frozen.model_copy(update={"streams": len(steps) * protocol.train.batch})
    validation = replace(
        training,
        protocol=protocol.model_copy(update={"frozen": frozen}),
        train=training.val,
        seed=0,
        streams_digest=compute_digest(training.streams_digest, training.val_digest),
        progress=lambda fraction: None,
    )
    if encoder is None:
        store = ClipStore([], protocol.data, training.device)
        return [draw_frame_batch(validation, store, step, 1) for step in steps]
    pool = FeaturePool(open_feature_pool(validation, encoder), validation)
    return [pool.draw_batch(step, 1) for step in steps]


def compute_validation_loss(
    step: TrainingStep, batches: Sequence[Batch], output_count: int
) -> float:
    losses = []
    with suspend_training(step.network, step.device):
        for index, batch in enumerate(batches):
            torch.manual_seed(derive_seed("validation", index))
            losses.append(step.compute_loss(load_step_inputs(batch, output_count, 0, index)).item())
    return fmean(losses)


def is_validation_due(previous_fraction: float, budget_fraction: float) -> bool:
    return int(POINT_COUNT * previous_fraction) < int(POINT_COUNT * budget_fraction)


@contextmanager
def suspend_training(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Enter eval mode. Afterwards, restore the modes, the buffers and torch's random state."""
    modes = {module: module.training for module in network.modules()}
    buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]
    with torch.no_grad(), torch.random.fork_rng([device] * (device.type == "cuda")):
        network.eval()
        yield
        for buffer, saved in buffers:
            buffer.copy_(saved)
    for module, is_training in modes.items():
        module.training = is_training
