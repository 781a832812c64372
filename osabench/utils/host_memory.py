"""The RAM that this process may use."""

import os
from contextlib import suppress
from pathlib import Path

CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_host_memory_bytes() -> int:
    """Return the physical memory, or the lower limit that a container or Slurm sets."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _list_limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def _list_limit_files() -> list[Path]:
    """For cgroup v2 and v1: those of this process's group and of its ancestors."""
    paths = []
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []:
        _, controller, name = line.split(":", 2)
        if file_name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            group = Path(name.lstrip("/"))
            paths += [CGROUP_ROOT / controller / g / file_name for g in (group, *group.parents)]
    return paths
