"""The software and hardware that a result records. It has no host name and no path."""

import platform
import re
from importlib.metadata import version

import torch

from osabench.results.schema import Hardware, Result, Status
from osabench.utils.cpu import get_cpu_name
from osabench.utils.devices import count_cores

MAX_ERROR_LENGTH = 2000


def add_provenance(result: Result, device: torch.device, precision: str | None) -> Result:
    """Record the software and hardware of this process."""
    return result.replace_provenance(
        versions=list_versions(), hardware=get_hardware(device), precision=precision
    )


def list_versions() -> dict[str, str]:
    versions = {name: version(name) for name in ("osabench", "torch", "timm", "numpy")}
    return versions | {"python": platform.python_version()}


def get_hardware(device: torch.device) -> Hardware:
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return Hardware(cpu=get_cpu_name(), gpu=gpu, threads=count_cores())


def mark_unsuccessful(result: Result, status: Status, error: str) -> Result:
    """Drop all measurements: a run that fails in any stage is not ranked."""
    fields = ["score", "accuracy", "stress", "speed", "memory", "spectrum"]
    mappings = ["tracks", "levels", "metrics", "patients", "curves"]
    return result.replace(
        status=status,
        error=remove_host_details(error)[:MAX_ERROR_LENGTH],
        **dict.fromkeys(fields) | {name: {} for name in mappings},
    )


def remove_host_details(message: str) -> str:
    """Reduce each absolute path to its last component, and replace the host name."""
    message = re.sub(r"(?<![\w:/.])/(?:[^/'\"\n:]*[^\s/'\":]/)+", "", message)
    return re.sub(rf"(?<![\w-]){re.escape(platform.node() or 'HOST')}(?![\w-])", "HOST", message)
