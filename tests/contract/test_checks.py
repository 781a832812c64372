import threading

import pytest
import torch
from torch import nn

import osabench
from osabench import Enhancer, Memory, RecurrentModel
from osabench.contract.checks import CHECKS
from osabench.registry import Registry
from osabench.utils.weights import load_tensors, save_tensors
from support import example_memories, tiny

WRITE_CALLS = []
MUTATING_PLUGIN_SOURCE = """
from osabench import Memory, RecurrentModel, hookimpl

class MutatingMemory(Memory):
    def write(self, state, key, value, context):
        return state.add_(1)

@hookimpl
def osabench_models():
    return [RecurrentModel("mutating", MutatingMemory)]
"""


class ValidMemory(Memory):
    def write(self, state, key, value, context):
        return 0.9 * state + value.mT @ key / key.shape[1]


class WrongReadShapeMemory(ValidMemory):
    def read(self, state, query, context):
        return query


class MissingReturnMemory(ValidMemory):
    def write(self, *arguments):
        super().write(*arguments)


class TupleWriteMemory(ValidMemory):
    def write(self, state, key, value, context):
        return state, key


class VectorLossMemory(ValidMemory):
    def loss(self, state, key, value, context):
        return value.mean((1, 2))


class UnbatchedMatrixMemory(ValidMemory):
    def matrix(self, state):
        return state[0]


class GrowingMemory(ValidMemory):
    def initial_state(self, batch, grid, device):
        return torch.zeros(batch, 1, self.dims.value)

    def read(self, state, query, context):
        return state.mean(1, keepdim=True).expand(-1, query.shape[1], -1)

    def write(self, state, key, value, context):
        return torch.cat([state, value], 1)


class StateMutatingMemory(ValidMemory):
    def write(self, state, key, value, context):
        state += value.mT @ key / key.shape[1]
        return state


class InputMutatingMemory(ValidMemory):
    def write(self, state, key, value, context):
        return super().write(state, key, value.mul_(0.5), context)


class AttributeStateMemory(ValidMemory):
    def initial_state(self, *arguments):
        self.frame_count = 0
        return super().initial_state(*arguments)

    def write(self, *arguments):
        self.frame_count += 1
        return super().write(*arguments) * (self.frame_count % 500 > 0)


class BufferStateMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.register_buffer("running_sum", torch.zeros(()))

    def write(self, state, key, value, context):
        self.running_sum += value.detach().abs().mean()
        return super().write(state, key, value, context)


class GlobalStateMemory(ValidMemory):
    def write(self, *arguments):
        WRITE_CALLS.append(0)
        return super().write(*arguments) / len(WRITE_CALLS)


class BatchMeanMemory(ValidMemory):
    def write(self, state, key, value, context):
        return super().write(state, key, value * context.mean().sigmoid(), context)


class BatchNormMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.norm = nn.BatchNorm1d(dims.value)

    def write(self, state, key, value, context):
        return super().write(state, key, self.norm(value.mT).mT, context)


class EvalDropoutMemory(ValidMemory):
    def write(self, state, key, value, context):
        return super().write(state, key, nn.functional.dropout(value), context)


class DivergingMemory(ValidMemory):
    def write(self, state, *frame):
        return super().write(1.2 * state, *frame)


class ZeroDivisionMemory(ValidMemory):
    def write(self, state, key, value, context):
        return super().write(state, key, value / value.norm(dim=-1, keepdim=True), context)


class UnusedParameterMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.gate = nn.Linear(dims.context, 1)


class NanGradientMemory(ValidMemory):
    def write(self, state, key, value, context):
        return super().write(state, key, (value * (value > 0)).sqrt(), context)


class SquareGridMemory(ValidMemory):
    def write(self, state, key, value, context):
        grid_size = int(key.shape[1] ** 0.5)
        return super().write(
            state, key, value.unflatten(1, (grid_size, grid_size)).flatten(1, 2), context
        )


class UnregisteredTensorMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.projection = torch.randn(dims.value)

    def write(self, state, key, value, context):
        return super().write(state, key, value * self.projection, context)


class FrameMixingEnhancer(Enhancer):
    def forward(self, features):
        return features - features.mean(0), features


class MutatingEnhancer(Enhancer):
    def forward(self, features):
        return features.mul_(2), features


class SingleOutputEnhancer(Enhancer):
    def forward(self, features):
        return features


class UnregisteredTensorEnhancer(Enhancer):
    def __init__(self, channels):
        super().__init__(channels)
        self.gain = torch.randn(channels, 1, 1)

    def forward(self, features):
        return self.gain * features, features


class ZeroDivisionEnhancer(Enhancer):
    def forward(self, features):
        return features / features.norm(dim=1, keepdim=True), features


class UnusedParameterEnhancer(Enhancer):
    def __init__(self, channels):
        super().__init__(channels)
        self.gain = nn.Parameter(torch.ones(()))


class ComplexStateMemory(ValidMemory):
    def initial_state(self, batch, grid, device):
        return super().initial_state(batch, grid, device).cfloat()


class UnbatchedDiagnosticsMemory(ValidMemory):
    def compute_diagnostics(self, state, key, value, context):
        return {"norm": state.norm()}


class UncopyableMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.lock = threading.Lock()


class WeightNormMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.layer = nn.utils.weight_norm(nn.Linear(dims.value, dims.value))

    def write(self, state, key, value, context):
        return super().write(state, key, self.layer(value), context)


class ParametrizedMemory(WeightNormMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.layer = nn.utils.parametrizations.weight_norm(nn.Linear(dims.value, dims.value))


class ComplexParameterMemory(ValidMemory):
    def __init__(self, dims):
        super().__init__(dims)
        self.rotation = nn.Parameter(torch.ones(1, dims.value // 2, dtype=torch.cfloat))

    def write(self, state, key, value, context):
        pairs = torch.view_as_complex(value.unflatten(2, (-1, 2)).contiguous())
        rotated = torch.view_as_real(pairs * self.rotation).flatten(2)
        return super().write(state, key, rotated, context)


class WeightNormEnhancer(Enhancer):
    def __init__(self, channels):
        super().__init__(channels)
        self.conv = nn.utils.weight_norm(nn.Conv2d(channels, channels, 1))
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, features):
        return self.norm(self.conv(features)), features


EXPECTED_FAILURES = {
    ComplexStateMemory: ("shapes", "complex state"),
    UnbatchedDiagnosticsMemory: ("shapes", "compute_diagnostics returned [] for 'norm'"),
    UncopyableMemory: ("train and stream", "lock"),
    WrongReadShapeMemory: ("shapes", "one float32 value per query"),
    MissingReturnMemory: ("shapes", "write returned None"),
    TupleWriteMemory: ("shapes", "same number of tensors"),
    VectorLossMemory: ("shapes", "loss returned [2]"),
    UnbatchedMatrixMemory: ("shapes", "matrix returned [256, 64]"),
    GrowingMemory: ("fixed size", "Allocate its full size"),
    StateMutatingMemory: ("no change in place", "write changed its state"),
    InputMutatingMemory: ("no change in place", "write changed its value"),
    AttributeStateMemory: ("nothing outside the state", "AttributeStateMemory.frame_count"),
    BufferStateMemory: ("nothing outside the state", "BufferStateMemory.running_sum"),
    GlobalStateMemory: ("nothing outside the state", "belongs in the state"),
    BatchMeanMemory: ("clips stay apart", "other clips"),
    BatchNormMemory: ("clips stay apart", "batch norm"),
    EvalDropoutMemory: ("repeatable", "self.training"),
    DivergingMemory: ("finite over 2,000 frames", "gates below 1"),
    ZeroDivisionMemory: ("finite on flat frames", "all zero"),
    UnusedParameterMemory: ("gradients", "gate.weight, gate.bias"),
    NanGradientMemory: ("gradients", "not finite"),
    SquareGridMemory: ("any grid", "test_checks.py, line"),
    UnregisteredTensorMemory: ("save and load", "register_buffer"),
}


def test_every_check_has_a_failing_example():
    assert {check for check, _ in EXPECTED_FAILURES.values()} | {"enhancer"} == {
        *CHECKS,
        "train and stream",
    }


@pytest.mark.parametrize("memory_class", EXPECTED_FAILURES)
def test_invalid_memory_fails_expected_check_first(memory_class):
    expected_check, expected_text = EXPECTED_FAILURES[memory_class]
    model = RecurrentModel("invalid", memory_class)
    messages = model.run_checks(tiny.create_protocol(), quick=memory_class is not DivergingMemory)
    assert expected_text in messages[expected_check]
    assert next(name for name, message in messages.items() if message) == expected_check


@pytest.mark.parametrize(
    ("enhancer_class", "expected_text"),
    [
        (FrameMixingEnhancer, "other frames"),
        (MutatingEnhancer, "in place"),
        (SingleOutputEnhancer, "not two tensors"),
        (UnregisteredTensorEnhancer, "state_dict()"),
        (ZeroDivisionEnhancer, "not finite"),
        (UnusedParameterEnhancer, "gradient of gain"),
    ],
)
def test_invalid_enhancer_fails_only_enhancer_check(enhancer_class, expected_text):
    model = RecurrentModel("invalid", ValidMemory)
    model.enhancer = enhancer_class
    messages = model.run_checks(tiny.create_protocol(), quick=True)
    assert expected_text in messages.pop("enhancer")
    assert not any(messages.values())


def test_shape_failure_skips_remaining_checks():
    model = RecurrentModel("invalid", WrongReadShapeMemory)
    assert list(model.run_checks(tiny.create_protocol(), quick=False)) == ["shapes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [*Registry().list_names(), example_memories.__file__, tiny.ROOT / "examples/momentum.py"],
)
def test_check_accepts_valid_models(target):
    osabench.check(target)


def test_check_raises_assertion_error_on_failure(tmp_path):
    plugin_path = tmp_path / "mutating.py"
    plugin_path.write_text(MUTATING_PLUGIN_SOURCE)
    with pytest.raises(AssertionError, match="in place"):
        osabench.check(plugin_path)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    ("memory_class", "enhancer_class"),
    [
        (WeightNormMemory, WeightNormEnhancer),
        (ParametrizedMemory, Enhancer),
        (ComplexParameterMemory, Enhancer),
    ],
)
def test_model_that_passes_also_trains_loads_and_streams(tmp_path, memory_class, enhancer_class):
    model, protocol = RecurrentModel("unusual", memory_class), tiny.create_protocol()
    model.enhancer = enhancer_class
    assert not any(model.run_checks(protocol, quick=True).values())
    save_tensors(tmp_path / "weights", tiny.train_model(model, tmp_path).weights)
    weights = load_tensors(tmp_path / "weights")
    network = model.create_network(protocol, 0, pretrained=False).eval()
    for name, initial in network.memory.state_dict().items():
        assert not torch.equal(weights[f"memory.{name}"], initial)
    network.load_state_dict(weights)
    frames = torch.from_numpy(tiny.load_clips("val")[0].frames[:3].copy())
    streamed = model.load(weights, protocol, tiny.CPU).stream_frames(frames.numpy(), chunk_size=1)
    actual = torch.stack([frame.scores for frame in streamed])
    torch.testing.assert_close(actual, network(frames[:, None] / 255).logits, atol=1e-4, rtol=1e-4)
