"""Undoing what a block of code does to torch's process-wide settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch


def _get_autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _set_autocast_depth(depth: int) -> None:
    """Above depth 0, autocast never drops its copies of the weights."""
    while _get_autocast_depth() > depth:
        torch.autocast_decrement_nesting()


def _set_default_device(device: torch.device) -> None:
    torch.set_default_device(None if device.type == "cpu" else device)


def _get_matmul_precision() -> str:
    """torch raises an error if a backend's own precision contradicts this one."""
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:
        return "highest"


_AUTOCAST_ACCESSORS: list[tuple[Any, Any]] = [
    (torch.is_autocast_enabled, torch.set_autocast_enabled),
    (torch.get_autocast_dtype, torch.set_autocast_dtype),
]
_SETTINGS: list[tuple[str, Callable[[], Any], Callable[[Any], object]]] = [
    ("default dtype", torch.get_default_dtype, torch.set_default_dtype),
    ("default device", torch.get_default_device, _set_default_device),
    ("thread count", torch.get_num_threads, torch.set_num_threads),
    ("seed", torch.initial_seed, torch.manual_seed),
    ("gradient mode", torch.is_grad_enabled, torch.set_grad_enabled),
    ("anomaly detection", torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    ("determinism", torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    ("matmul precision", _get_matmul_precision, torch.set_float32_matmul_precision),
    ("autocast", _get_autocast_depth, _set_autocast_depth),
    *(
        ("autocast", partial(getter, device_type), partial(setter, device_type))
        for device_type in ("cpu", "cuda")
        for getter, setter in _AUTOCAST_ACCESSORS
    ),
    *(
        (name, partial(getattr, backend, attribute), partial(setattr, backend, attribute))
        for name, backend, attribute in [
            ("matmul precision", torch.backends.cuda.matmul, "fp32_precision"),
            ("matmul precision", torch.backends.mkldnn.matmul, "fp32_precision"),  # type: ignore[attr-defined]
            ("oneDNN switch", torch.backends.mkldnn, "enabled"),
            ("cuDNN switch", torch.backends.cudnn, "enabled"),
            ("cuDNN benchmark mode", torch.backends.cudnn, "benchmark"),
            ("determinism", torch.backends.cudnn, "deterministic"),
        ]
    ),
]


@contextmanager
def preserve_torch_state(on_change: Callable[[list[str]], None]) -> Iterator[None]:
    """Restore the settings and the CPU's generator. `on_change` gets the settings' names."""
    values = [getter() for _, getter, _ in _SETTINGS]
    with torch.random.fork_rng(devices=[]):
        try:
            yield
        finally:
            changed_names = []
            for (name, getter, setter), value in zip(_SETTINGS, values, strict=True):
                if getter() != value:
                    setter(value)
                    changed_names.append(name)
            if changed_names:
                on_change(list(dict.fromkeys(changed_names)))
