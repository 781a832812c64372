from types import SimpleNamespace

import pytest
import torch

from osabench.execution.limits import limit_memory
from osabench.utils.errors import DeviceBusyError

GB = 2**30


def raise_over_budget():
    raise MemoryError


@pytest.mark.parametrize(
    ("reserved_gb", "free_gb", "expected_error"),
    [(7, 60, MemoryError), (1, 7, MemoryError), (3, 1, DeviceBusyError)],
)
def test_run_is_over_budget_only_if_limit_was_obtainable(
    monkeypatch, reserved_gb, free_gb, expected_error
):
    fractions, properties = [], SimpleNamespace(total_memory=80 * GB)
    replacements = {
        "get_device_properties": lambda device: properties,
        "set_per_process_memory_fraction": lambda fraction, device: fractions.append(fraction),
        "mem_get_info": lambda device: (free_gb * GB, 80 * GB),
        "memory_reserved": lambda device: reserved_gb * GB,
    }
    for name, function in replacements.items():
        monkeypatch.setattr(torch.cuda, name, function)
    limit = limit_memory(torch.device("cuda", 0), 8 * 1024, raise_over_budget)
    with pytest.raises(expected_error), limit:
        raise torch.OutOfMemoryError
    assert fractions == [0.1]
