"""Refusing a batch that cannot fit the device, before the kernel kills a process for it."""

from typing import Literal

import torch
from torch import Tensor

from osabench.core.memory import Enhancer, NullMemory
from osabench.core.protocol import Protocol
from osabench.nn.construction import create_network
from osabench.nn.trunk import flatten_to_tokens
from osabench.training.recompute import enable_activation_checkpointing
from osabench.training.trainer import freeze_stride4
from osabench.utils.devices import get_memory_capacity_mb, get_memory_kind, select_precision
from osabench.utils.errors import InputError


def require_batches_fit(protocol: Protocol, device: torch.device) -> None:
    train, capacity_mb = protocol.train, get_memory_capacity_mb(device)
    batches: dict[str, tuple[int, Literal["joint", "frozen"]]] = {}
    if train.encoder == "frozen":
        batches[f"frozen.batch={protocol.frozen.batch}"] = protocol.frozen.batch, "joint"
    # Under a lower limit, the run ends as over-budget instead.
    if (protocol.budget.memory_mb or capacity_mb) >= capacity_mb:
        name = f"train.batch={train.batch} with train.window={train.window}"
        batches[name] = train.batch * train.window, train.encoder
    for name, (frame_count, encoder) in batches.items():
        required_mb = estimate_step_mb(protocol, device, frame_count, encoder)
        if required_mb > capacity_mb:
            can_checkpoint = encoder == "joint" and not train.checkpointing
            raise InputError(
                f"{name} at data.size={protocol.data.size} needs at least {required_mb:,.0f} MB, "
                f"but {device} has {capacity_mb:,.0f} MB of {get_memory_kind(device).upper()}. "
                f"Lower one of them{', or set train.checkpointing=true' * can_checkpoint}."
            )


def estimate_step_mb(
    protocol: Protocol, device: torch.device, frame_count: int, encoder: Literal["joint", "frozen"]
) -> float:
    """Return a lower bound for every model: what the encoder and fusion save for backward."""
    trunk = create_network(NullMemory, Enhancer, protocol, 0, pretrained=False).trunk
    if encoder == "frozen":
        trunk.encoder.requires_grad_(False)
    elif protocol.train.freeze_stride4:
        freeze_stride4(trunk.encoder)
    if protocol.train.checkpointing:
        enable_activation_checkpointing(trunk.encoder.backbone)
    storages: dict[int, torch.UntypedStorage] = {}

    def record_storage(tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        storages[id(storage)] = storage

    size = protocol.data.size
    frames = torch.empty(frame_count, size, size, device="meta")
    trunk.to("meta").train()
    try:
        with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda _: frames):
            features = trunk.encoder(frames).stride16
            trunk.keys(features)
            trunk.fusion(features, flatten_to_tokens(trunk.values(features)))
    except (NotImplementedError, RuntimeError):
        # This backbone needs real values.
        return 0
    dtype = getattr(torch, select_precision(protocol.network.precision, device))
    float32_bytes = sum(storage.nbytes() for storage in storages.values())
    return float32_bytes * dtype.itemsize / 4 / 2**20
