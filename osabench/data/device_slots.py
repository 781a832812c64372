"""Locks, in the cache directory, that all commands on a machine take before they use a device."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from osabench.data.cache import get_cache_directory
from osabench.utils.files import lock_any_file, lock_file
from osabench.utils.hashing import compute_digest


def list_cpu_slots() -> list[str]:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = sorted(os.sched_getaffinity(0)) if has_affinity else range(os.cpu_count() or 1)
    return [f"{cores}-{core}" for core in cores]


@contextmanager
def lock_slots(slots: list[str], only_one: bool, on_wait: Callable[[], None]) -> Iterator[None]:
    directory = get_cache_directory() / "devices"
    paths = [directory / compute_digest(platform.node(), slot) for slot in slots]
    with ExitStack() as stack:
        # Jobs pass this gate one at a time, so one-core jobs cannot starve an exclusive one.
        with lock_file(paths[0].with_suffix(".gate"), on_wait):
            for alternatives in [paths] if only_one else [[path] for path in paths]:
                stack.enter_context(lock_any_file(alternatives, on_wait))
        yield
