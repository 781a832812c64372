"""The memory limit of a worker."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from osabench.utils.device_data import count_resident_bytes
from osabench.utils.devices import get_memory_capacity_mb, get_peak_memory_mb
from osabench.utils.errors import DeviceBusyError

POLL_SECONDS = 0.05


@contextmanager
def limit_memory(
    device: torch.device, limit_mb: float, on_exceeded: Callable[[], None]
) -> Iterator[None]:
    """Cap the memory that CUDA's allocator reserves, or the resident size on a CPU."""

    def poll_peak() -> None:
        while get_peak_memory_mb(device) <= limit_mb:
            time.sleep(POLL_SECONDS)
        on_exceeded()

    if device.type == "cuda":
        fraction = min(1.0, limit_mb / get_memory_capacity_mb(device))
        torch.cuda.set_per_process_memory_fraction(fraction, device)
    else:
        threading.Thread(target=poll_peak, daemon=True).start()
    try:
        yield
    except torch.OutOfMemoryError as error:
        # If the device could not supply the whole limit, the model may not have reached it.
        if device.type == "cuda" and (obtainable_mb := _get_obtainable_mb(device)) < limit_mb:
            raise DeviceBusyError(
                f"{device} ran out of memory with only {obtainable_mb:,.0f} MB available to this "
                f"run, which is below budget.memory_mb={limit_mb:g} (--max-vram)"
            ) from error
        on_exceeded()
    if get_peak_memory_mb(device) > limit_mb:
        on_exceeded()


def _get_obtainable_mb(device: torch.device) -> float:
    """Return what this process has reserved for the model, plus what no process uses."""
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return (torch.cuda.memory_reserved(device) - count_resident_bytes(device) + free_bytes) / 2**20
