import pytest
import torch

from osabench import InputError
from osabench.utils import host_memory
from osabench.utils.devices import initialize_device, select_device
from osabench.utils.errors import DeviceBusyError


def test_mps_is_refused():
    with pytest.raises(InputError, match=r"mps.*--device cpu"):
        select_device("mps")


def test_gpu_with_old_driver_is_reported(monkeypatch, caplog):
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert select_device("auto").type == "cpu"
    assert "cannot use the GPU" in caplog.text
    with pytest.raises(InputError, match="its driver"):
        select_device("cuda")


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        ("no kernel image is available for execution on the device", InputError),
        ("CUDA-capable device(s) is/are busy or unavailable", DeviceBusyError),
        ("out of memory", DeviceBusyError),
    ],
)
def test_initialization_disables_tf32_and_classifies_errors(monkeypatch, message, expected_error):
    def raise_error(device):
        raise RuntimeError(f"CUDA error: {message}\nFor debugging consider ...")

    monkeypatch.setattr("torch.cuda.set_device", raise_error)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with pytest.raises(expected_error, match=r"cuda:0 \(CUDA error: [^\n]*\)"):
        initialize_device(torch.device("cuda", 0))
    assert torch.backends.cudnn.conv.fp32_precision != "tf32"
    assert torch.backends.cuda.matmul.fp32_precision != "tf32"


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("5:cpu:/\n4:memory:/slurm/job/step", "memory/slurm/job/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_host_memory_is_limited_by_cgroup(tmp_path, monkeypatch, membership, limit_file):
    files = {"cgroup": membership, limit_file: "4096\n", "slurm/job/step/memory.max": "max\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host_memory, "CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(host_memory, "CGROUP_ROOT", tmp_path)
    assert host_memory.get_host_memory_bytes() == 4096
