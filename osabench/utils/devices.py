"""The device that runs a model: selection, precision and memory use."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

import torch

from osabench.utils.device_data import count_resident_bytes
from osabench.utils.errors import DeviceBusyError, InputError, summarize_error
from osabench.utils.host_memory import get_host_memory_bytes

log = logging.getLogger(__name__)
INSTALL_REMEDY = "Install a build of torch that suits the GPU and its driver, or use --device cpu."


def select_device(name: str = "auto") -> torch.device:
    """This creates no CUDA context, of which a GPU in exclusive compute mode allows only one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and _has_unusable_gpu():
            log.warning("torch %s cannot use the GPU. %s", torch.__version__, INSTALL_REMEDY)
    if name == "cpu":
        return torch.device("cpu")
    if name.startswith("mps"):
        raise InputError("Apple's GPU (mps) is not supported. Use --device cpu.")
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"--device takes auto, cpu, cuda or cuda:N, not {name!r}.")
    if _has_unusable_gpu():
        raise InputError(f"torch {torch.__version__} cannot use {name}. {INSTALL_REMEDY}")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"There is no {name}: torch sees {count} CUDA devices. Try --device cpu.")
    return torch.device("cuda", index)


def _has_unusable_gpu() -> bool:
    """`device_count` asks the driver, which answers even if it is too old for torch."""
    if not torch.backends.cuda.is_built():
        return Path("/dev/nvidia0").exists()
    return torch.cuda.device_count() > 0 and not torch.cuda.is_available()


def initialize_device(device: torch.device) -> None:
    """Create the CUDA context, test a kernel, and make float32 mean float32 in this process."""
    if device.type != "cuda":
        return
    # By default, cuDNN rounds float32 to TF32's 10 bits of mantissa on Ampere and later.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        reason = summarize_error(error)
        if "busy or unavailable" in reason or "out of memory" in reason:
            raise DeviceBusyError(f"another process occupies {device} ({reason})") from error
        raise InputError(
            f"torch {torch.__version__} cannot use {device} ({reason}). {INSTALL_REMEDY}"
        ) from error


def select_precision(setting: str, device: torch.device) -> str:
    """For `auto`, select the fastest format that is native. Emulation is far slower."""
    if setting != "auto":
        return setting
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"
    # These are private, so a release of torch may lack them.
    queries = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    native = any(getattr(torch.cpu, query, bool)() for query in queries)
    return "bfloat16" if native else "float32"


def has_onednn(precision: str, device: torch.device) -> bool:
    """Whether oneDNN's x86 kernels run this precision here."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    native = precision in ("float32", select_precision("auto", device))
    return device.type == "cpu" and x86 and native and torch.backends.mkldnn.is_available()


def autocast(precision: str, device: torch.device) -> torch.autocast:
    if precision == "float32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, getattr(torch, precision))


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


@contextmanager
def forbid_synchronization() -> Iterator[None]:
    """Make any host synchronisation with CUDA raise a RuntimeError."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def get_memory_kind(device: torch.device) -> Literal["vram", "ram"]:
    return "vram" if device.type == "cuda" else "ram"


def get_peak_memory_mb(device: torch.device) -> float:
    """Return the peak of this process: allocated tensors on CUDA, resident pages on a CPU."""
    if device.type == "cuda":
        return (torch.cuda.max_memory_allocated(device) - count_resident_bytes(device)) / 2**20
    if sys.platform == "linux":
        # Linux's ru_maxrss would start from the parent's peak.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 2**10
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def get_peak_reserved_mb(device: torch.device) -> float | None:
    """Return the peak of what CUDA's allocator held, including its cache and fragmentation."""
    if device.type != "cuda":
        return None
    return (torch.cuda.max_memory_reserved(device) - count_resident_bytes(device)) / 2**20


def get_memory_capacity_mb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory / 2**20
    return get_host_memory_bytes() / 2**20


@cache
def count_cores() -> int:
    """Count the threads of an exclusive job on this machine, also after `use_one_thread`."""
    return torch.get_num_threads()


def use_one_thread() -> None:
    """For jobs that run in parallel: thread pools that compete for a core are many times slower."""
    count_cores()
    torch.set_num_threads(1)
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
