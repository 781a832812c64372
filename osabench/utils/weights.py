"""Tensors on disk: safetensors, which cannot run code, with a digest that detects corruption."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically
from osabench.utils.hashing import compute_digest


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    contiguous = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    write_atomically(path, save(contiguous, {"digest": _digest_tensors(contiguous)}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
            expected = (file.metadata() or {}).get("digest")
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing.") from error
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is corrupt ({error}).") from error
    if expected != _digest_tensors(tensors):
        raise InputError(f"{path} is corrupt (its content does not match its digest).")
    return tensors


def _digest_tensors(tensors: Mapping[str, Tensor]) -> str:
    names = sorted(tensors)
    return compute_digest(
        names, *(tensors[name].flatten().view(torch.uint8).numpy() for name in names)
    )
