"""The cache of frozen encoders and their features: one directory per entry, within a size limit.

An entry is created under its lock. Its files never change once complete, and a process that has
mapped one keeps its content even if the entry is evicted.
"""

import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from osabench.data.cache import KEY_PATTERN, create_private_directory, get_cache_directory
from osabench.utils.errors import InputError
from osabench.utils.files import create_lock, lock_file

DEFAULT_LIMIT_GB = 20
LIMIT_VARIABLE = "OSABENCH_CACHE_GB"


def get_limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return int(float(text) * 2**30)
    raise InputError(f"{LIMIT_VARIABLE} must be a positive number of gigabytes, not {text!r}.")


@contextmanager
def lock_entry(key: str, on_wait: Callable[[], None]) -> Iterator[Path]:
    """Yield the entry's directory, which no other process writes or evicts meanwhile."""
    directory = create_private_directory("features") / key
    with lock_file(directory.with_suffix(".lock"), on_wait):
        directory.mkdir(exist_ok=True)
        os.utime(directory)
        yield directory


def measure_size(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def evict_entries(max_bytes: int) -> None:
    """Delete the least recently used entries that are not locked, until `max_bytes` remain."""
    entries = []
    for directory in (get_cache_directory() / "features").glob(f"{KEY_PATTERN}/"):
        with suppress(FileNotFoundError):
            entries.append((directory.stat().st_mtime, measure_size(directory), directory))
    total = sum(size for _, size, _ in entries)
    for _, size, directory in sorted(entries):
        if total > max_bytes:
            with suppress(Timeout), create_lock(directory.with_suffix(".lock")):
                shutil.rmtree(directory, ignore_errors=True)
                total -= size
