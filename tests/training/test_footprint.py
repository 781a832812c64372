import pytest
import torch
from torch.profiler import profile

from osabench import InputError
from osabench.config import load_protocol
from osabench.training.footprint import estimate_step_mb, require_batches_fit
from osabench.training.recompute import enable_activation_checkpointing
from support import tiny

HUGE_BATCH = {"train.batch": 4096, "train.window": 100_000}


@pytest.mark.parametrize("checkpointing", [False, True])
def test_estimate_is_close_lower_bound_of_forward_allocations(registry, checkpointing):
    protocol = tiny.create_protocol({"train.checkpointing": checkpointing})
    network = registry.resolve_model("baseline").create_network(protocol, 0, pretrained=False)
    if checkpointing:
        enable_activation_checkpointing(network.trunk.encoder.backbone)
    with profile(profile_memory=True) as profiler:
        _output = network(torch.rand(2, 32, 64, 64), None, torch.tensor([0]))
    retained_mb = sum(event.self_cpu_memory_usage for event in profiler.events()) / 2**20
    ratio = estimate_step_mb(protocol, tiny.CPU, 64, "joint") / retained_mb
    assert 0.5 < ratio <= 1


@pytest.mark.parametrize("settings", [tiny.SETTINGS, tiny.EXAM_SETTINGS], ids=["joint", "frozen"])
def test_batch_beyond_capacity_is_refused(settings):
    require_batches_fit(load_protocol("phantom", settings), tiny.CPU)
    with pytest.raises(InputError, match=r"train\.batch=4096 .* MB of RAM"):
        require_batches_fit(load_protocol("phantom", settings | HUGE_BATCH), tiny.CPU)
    # With --max-vram, that is a result: over-budget.
    limited = load_protocol("phantom", settings | HUGE_BATCH | {"budget.memory_mb": 100})
    require_batches_fit(limited, tiny.CPU)


@pytest.mark.slow
def test_run_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="needs at least"):
        tiny.run_models("baseline", tmp_path, HUGE_BATCH)
    assert not list(tmp_path.rglob("*.safetensors"))
