"""Activation checkpointing: backbone blocks store only their inputs, and rerun in backward."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint


def enable_activation_checkpointing(backbone: nn.Module) -> None:
    stages = [stage for stage in backbone.modules() if isinstance(stage, nn.Sequential)]
    for block in [block for stage in stages for block in stage if any(block.children())]:
        block.forward = partial(
            checkpoint,
            block.forward,
            use_reentrant=False,
            # The blocks draw no random numbers, and a CUDA graph cannot read the generator.
            preserve_rng_state=False,
            context_fn=lambda block=block: (nullcontext(), _freeze_running_statistics(block)),
        )


@contextmanager
def _freeze_running_statistics(block: nn.Module) -> Iterator[None]:
    """Set batch norm's momentum to 0, so that recomputation does not update its statistics."""
    norms = [layer for layer in block.modules() if isinstance(layer, nn.BatchNorm2d)]
    momenta = {norm: norm.momentum for norm in norms}
    for norm in norms:
        norm.momentum = 0
    try:
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
