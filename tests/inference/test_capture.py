"""The logic around CUDA graphs, on a CPU: a trace freezes Python's values as a capture does."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from osabench import Memory, RecurrentModel
from support import tiny


def emulate_capture(function, device):
    outputs = []

    def run_function():
        outputs.append(function())
        return tree_leaves(outputs[0])

    graph, output = make_fx(run_function)(), outputs[0]

    def replay_graph():
        for static_tensor, tensor in zip(tree_leaves(output), graph(), strict=True):
            static_tensor.copy_(tensor)
        return output

    return replay_graph


@pytest.fixture(autouse=True)
def emulated_graphs(monkeypatch):
    monkeypatch.setattr("osabench.inference.segmenter.has_onednn", lambda *arguments: False)
    for module in ("capture", "segmenter"):
        monkeypatch.setattr(f"osabench.inference.{module}.capture_graph", emulate_capture)


class CountingMemory(Memory):
    write_count = 0

    def write(self, state, key, value, context):
        self.write_count += 1
        return state + value.mT @ key


class HostDependentMemory(CountingMemory):
    def write(self, state, key, value, context):
        return super().write(state, key, value, context) / self.write_count


class SynchronizingMemory(Memory):
    def write(self, state, key, value, context):
        return state + value.mT @ key / value.abs().max().item()


class OtherDeviceMemory(Memory):
    def initial_state(self, batch, grid, device):
        return super().initial_state(batch, grid, device), torch.zeros(batch, device="meta")

    def read(self, state, query, context):
        return query @ state[0].mT

    def write(self, state, key, value, context):
        return state[0] + value.mT @ key, state[1] + 1


def create_captured_segmenter(model):
    segmenter = model.create_untrained(tiny.create_protocol(), tiny.CPU)
    segmenter.capture()
    return segmenter


@pytest.mark.parametrize("name", ["baseline", "bank", "framewise"])
def test_interleaved_clips_in_graph_match_chunked_inference(registry, name):
    segmenter = create_captured_segmenter(registry.resolve_model(name))
    assert segmenter.execution == "CUDA graph"
    clips = [clip.frames[:4] for clip in tiny.load_clips("test")[:2]]
    steps = list(zip(*(segmenter.stream_frames(clip, 1) for clip in clips), strict=True))
    for clip, actual in zip(clips, zip(*steps, strict=True), strict=True):
        expected = list(segmenter.stream_frames(clip))
        torch.testing.assert_close(list(actual), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("memory", "reason"),
    [
        (HostDependentMemory, "does not reproduce"),
        (SynchronizingMemory, ""),
        (OtherDeviceMemory, "state is not on cpu"),
    ],
)
def test_uncapturable_memory_streams_eagerly(caplog, memory, reason):
    segmenter = create_captured_segmenter(RecurrentModel("test", memory))
    assert segmenter.execution == "eager"
    assert reason in caplog.messages[0]
    assert len(list(segmenter.stream_frames(tiny.load_clips("test")[0].frames[:3], 1))) == 3


@pytest.mark.parametrize(("is_captured", "expected_count"), [(False, 1), (True, 0)])
def test_memory_step_runs_in_mode_of_streaming(is_captured, expected_count):
    segmenter = RecurrentModel("test", CountingMemory).create_untrained(
        tiny.create_protocol(), tiny.CPU
    )
    if is_captured:
        segmenter.capture()
    memory, memory_step = segmenter.network.memory, segmenter.create_memory_step()
    memory.write_count = 0
    memory_step()
    assert memory.write_count == expected_count
