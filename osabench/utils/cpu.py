"""The processor's name. The lookup takes a second, so it is cached."""

import platform
from functools import cache

import cpuinfo


@cache
def get_cpu_name() -> str:
    info = cpuinfo.get_cpu_info()
    name = info.get("brand_raw") or platform.machine()
    # Virtual machines report a bare brand, which would put different generations in one table.
    if "family" in info:
        name += f" (family {info['family']}, model {info.get('model', 0)})"
    return name
