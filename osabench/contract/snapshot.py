"""Snapshots of attributes, to detect what a memory stores outside its state."""

import sys

import torch
from torch import Tensor, nn


def snapshot_attributes(memory: nn.Module) -> dict[str, object]:
    """Fingerprint the attributes of `memory`, its submodules, its class and its Python module."""
    owners: list[object] = [*memory.modules(), type(memory)]
    if python_module := sys.modules.get(type(memory).__module__):
        owners.append(python_module)
    fingerprints = {}
    for owner in owners:
        attributes, prefix = dict(vars(owner)), ""
        if isinstance(owner, nn.Module):
            attributes |= attributes.pop("_buffers") | attributes.pop("_parameters")
            prefix = f"{type(owner).__name__}."
        for name, value in attributes.items():
            if not name.startswith("__"):
                fingerprints[prefix + name] = _compute_fingerprint(value, max_depth=2)
    return fingerprints


def _compute_fingerprint(value: object, max_depth: int) -> object:
    if isinstance(value, Tensor):
        return value.shape, repr(value.sum(dtype=torch.complex128).item())
    if isinstance(value, list | tuple | dict) and max_depth:
        items = value.values() if isinstance(value, dict) else value
        return [_compute_fingerprint(item, max_depth - 1) for item in items]
    return repr(value) if isinstance(value, int | float) else None
