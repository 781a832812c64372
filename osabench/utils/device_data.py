"""Data on a GPU. What stays there counts neither as a model's memory nor towards its limit."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

MAX_RESIDENT_FRACTION = 1 / 8
"""Of the device's free memory, so that the model keeps nearly all of it."""
_resident_tensors: list[Tensor] = []
"""They live as long as the process, so that a peak always includes them."""


def move_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy from pinned memory does not wait for the device."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def allocate_resident_data(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> Tensor | None:
    """Return an uninitialised tensor, or None if `device` is no GPU or has no room for it."""
    if device.type != "cuda":
        return None
    free_bytes, total_bytes = torch.cuda.mem_get_info(device)
    if (byte_count := math.prod(shape) * dtype.itemsize) > MAX_RESIDENT_FRACTION * free_bytes:
        return None
    if (fraction := torch.cuda.get_per_process_memory_fraction(device)) < 1:
        if fraction * total_bytes + byte_count > free_bytes:
            return None
        torch.cuda.set_per_process_memory_fraction(fraction + byte_count / total_bytes, device)
    _resident_tensors.append(torch.empty(tuple(shape), dtype=dtype, device=device))
    return _resident_tensors[-1]


def count_resident_bytes(device: torch.device) -> int:
    return sum(tensor.nbytes for tensor in _resident_tensors if tensor.device == device)
