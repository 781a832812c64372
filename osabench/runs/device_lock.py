"""Exclusive access to a device, across commands: contention would distort timings."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from osabench.data.device_slots import list_cpu_slots, lock_slots
from osabench.utils.devices import initialize_device
from osabench.utils.errors import DeviceBusyError

BUSY_RETRY_COUNT = 60
BUSY_RETRY_SECONDS = 1


@contextmanager
def acquire_device(
    device: torch.device, one_core: bool, on_wait: Callable[[], None], *, retries: bool = True
) -> Iterator[None]:
    """Lock and initialise a device. A GPU can stay busy until the previous process has exited."""
    for remaining_count in reversed(range(1 + BUSY_RETRY_COUNT * retries)):
        with lock_device(device, one_core, on_wait):
            try:
                initialize_device(device)
            except DeviceBusyError:
                if not remaining_count:
                    raise
            else:
                yield
                return
        on_wait()
        time.sleep(BUSY_RETRY_SECONDS)


def lock_device(
    device: torch.device, one_core: bool, on_wait: Callable[[], None]
) -> AbstractContextManager[None]:
    """Lock a device, or one core of a CPU. This creates no CUDA context."""
    is_gpu = device.type == "cuda"
    slots = [str(torch.cuda.get_device_properties(device).uuid)] if is_gpu else list_cpu_slots()
    return lock_slots(slots, one_core, on_wait)
