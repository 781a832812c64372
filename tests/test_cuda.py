import pytest
import torch
from torch.nn.functional import conv2d

import osabench
from osabench import Memory, RecurrentModel
from osabench.execution.limits import limit_memory
from osabench.training.batches import load_step_inputs
from osabench.training.step import TrainingStep
from osabench.utils.device_data import allocate_resident_data
from osabench.utils.devices import (
    forbid_synchronization,
    get_memory_capacity_mb,
    get_peak_memory_mb,
    initialize_device,
)
from osabench.utils.errors import DeviceBusyError
from support import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")
CUDA = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def initialized_device():
    initialize_device(CUDA)


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_cuda_matches_cpu(registry, tmp_path, precision):
    model, overrides = registry.resolve_model("osa"), {"network.precision": precision}
    cpu_result = tiny.train_model(model, tmp_path)
    cuda_result = tiny.train_model(model, tmp_path, overrides, device=CUDA)
    assert cuda_result.init_digest == cpu_result.init_digest
    assert cuda_result.data_digest == cpu_result.data_digest
    frames = tiny.load_clips("val")[0].frames
    expected = model.load(cpu_result.weights, tiny.create_protocol(), tiny.CPU).segment(frames)
    actual = model.load(cpu_result.weights, tiny.create_protocol(overrides), CUDA).segment(frames)
    assert (expected == actual).mean() > 0.98


@pytest.mark.parametrize("name", ["osa", "bank", "framewise"])
def test_interleaved_clips_in_cuda_graph_match_chunked_inference(registry, name):
    segmenter = registry.resolve_model(name).create_untrained(tiny.create_protocol(), CUDA)
    assert segmenter.execution == "CUDA graph"
    clips = [clip.frames for clip in tiny.load_clips("test")[:2]]
    streams = [segmenter.stream_frames(clip, chunk_size=1) for clip in clips]
    *_, final_outputs = zip(*streams, strict=True)
    for clip, actual in zip(clips, final_outputs, strict=True):
        *_, expected = segmenter.stream_frames(clip)
        torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-2)


class SynchronizingMemory(Memory):
    def write(self, state, key, value, context):
        return state + value.mT @ key / max(1, value.abs().max().item())


class CaptureBreakingMemory(Memory):
    def write(self, state, key, value, context):
        if torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()
        return state + value.mT @ key


class HostStateMemory(Memory):
    def initial_state(self, batch, grid, device):
        return super().initial_state(batch, grid, device), torch.zeros(batch)

    def read(self, state, query, context):
        return query @ state[0].mT

    def write(self, state, key, value, context):
        return state[0] + value.mT @ key / (state[1][0].item() + 1), state[1] + 1


@pytest.mark.parametrize("memory", [SynchronizingMemory, CaptureBreakingMemory, HostStateMemory])
def test_uncapturable_memory_streams_eagerly_and_leaves_device_usable(registry, memory):
    protocol = tiny.create_protocol()
    segmenter = RecurrentModel("test", memory).create_untrained(protocol, CUDA)
    assert segmenter.execution == "eager"
    frames = tiny.load_clips("test")[0].frames
    *_, actual = segmenter.stream_frames(frames, chunk_size=1)
    *_, expected = segmenter.stream_frames(frames)
    torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-2)
    assert torch.randn(8, device=CUDA).isfinite().all()
    assert registry.resolve_model("osa").create_untrained(protocol, CUDA).execution == "CUDA graph"


def test_memory_step_replays_graph(registry, monkeypatch):
    segmenter = registry.resolve_model("osa").create_untrained(tiny.create_protocol(), CUDA)
    memory_step = segmenter.create_memory_step()
    monkeypatch.setattr(segmenter.network.memory, "write", pytest.fail)
    _, state = memory_step()
    assert state.isfinite().all() and state.any()


def test_float32_convolution_is_not_tf32():
    inputs, weight = torch.randn(8, 256, 32, 32), torch.randn(256, 256, 3, 3)
    expected = conv2d(inputs.double(), weight.double())
    actual = conv2d(inputs.to(CUDA), weight.to(CUDA)).cpu()
    # TF32 has a relative error of about 3e-4.
    assert (actual - expected).norm() < 3e-5 * expected.norm()


@pytest.mark.parametrize(
    ("limit_fraction", "expected_error"), [(0.01, MemoryError), (2, DeviceBusyError)]
)
def test_out_of_memory_is_over_budget_only_if_limit_was_obtainable(limit_fraction, expected_error):
    def raise_over_budget():
        raise MemoryError

    capacity_mb = get_memory_capacity_mb(CUDA)
    limit = limit_memory(CUDA, limit_fraction * capacity_mb, raise_over_budget)
    try:
        with pytest.raises(expected_error), limit:
            torch.empty(int(1.5 * capacity_mb), 2**20, dtype=torch.uint8, device=CUDA)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, CUDA)


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_training_step_does_not_synchronize(registry, precision):
    training = tiny.create_training(tiny.create_protocol({"network.precision": precision}), CUDA)
    network = registry.resolve_model("osa").create_network(training.protocol, 0, pretrained=False)
    step = TrainingStep(network, training.protocol, CUDA, 1)
    step(load_step_inputs(tiny.draw_batch(training), 2, 0, 0))
    with forbid_synchronization():
        step.optimizer.set_lr_factor(0.5)
        loss = step(load_step_inputs(tiny.draw_batch(training, 1), 2, 0, 1))
    assert loss.isfinite()


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        *((name, {}) for name in ("framewise", "sam2-bank", "mamba2", "titans", "convgru")),
        ("osa", {"train.dropout": 0.3, "train.checkpointing": True}),
        ("osa", {"network.precision": "float16"}),
    ],
    ids=str,
)
def test_captured_training_matches_eager(registry, tmp_path, name, overrides):
    model, overrides = registry.resolve_model(name), {"budget.steps": 10} | overrides
    captured, eager = (
        tiny.train_model(model, tmp_path, overrides | {"train.cuda_graph": is_used}, device=CUDA)
        for is_used in (True, False)
    )
    assert (captured.mode, eager.mode) == ("CUDA graph", "eager")
    assert captured.losses == pytest.approx(eager.losses, rel=0.03)


@pytest.mark.parametrize("memory", [SynchronizingMemory, CaptureBreakingMemory])
def test_uncapturable_memory_trains_eagerly(tmp_path, memory):
    model = RecurrentModel("test", memory)
    actual = tiny.train_model(model, tmp_path, device=CUDA)
    expected = tiny.train_model(model, tmp_path, {"train.cuda_graph": False}, device=CUDA)
    assert actual.mode == "eager"
    assert actual.losses == pytest.approx(expected.losses, rel=0.01)


def test_resident_data_is_not_counted_as_model_memory():
    torch.cuda.reset_peak_memory_stats(CUDA)
    expected = get_peak_memory_mb(CUDA)
    assert allocate_resident_data((64, 2**20), torch.uint8, CUDA) is not None
    assert get_peak_memory_mb(CUDA) == pytest.approx(expected, abs=2)


def test_frozen_run_on_cuda_matches_whole_network(tmp_path, no_report):
    overrides = tiny.EXAM_SETTINGS | {"frozen.steps": 40, "budget.steps": 25}
    [run] = osabench.run("osa", overrides=overrides, out=tmp_path, device="cuda").runs
    assert run.result.error is None
    memory = run.result.memory
    assert memory.train_reserved_mb >= memory.train_peak_mb > 0
    assert memory.infer_reserved_mb >= memory.infer_peak_mb > 0
    [whole] = osabench.evaluate(run.path, out=tmp_path, device="cuda").results
    assert whole.score == pytest.approx(run.result.score, abs=0.2)
