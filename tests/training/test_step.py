from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from osabench.config import load_protocol
from osabench.training import step_graph
from osabench.training.batches import load_step_inputs
from osabench.training.optimizer import create_optimizer
from osabench.training.step import TrainingStep
from support import tiny


class OperatorRecorder(TorchDispatchMode):
    """Records each operator with its arguments, and of tensors only their shapes."""

    def __init__(self):
        super().__init__()
        self.operators, self.calls = [], []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == "aten":
            self.operators.append(operator)
            self.calls.append(tree_map_only(torch.Tensor, torch.Tensor.size, (arguments, options)))
        return operator(*arguments, **options or {})


def is_synchronizing(operator):
    """These return a value or a shape that depends on data, or copy host data to the device."""
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}
    name = operator.overloadpacket.__name__
    # The tag of `index` applies to boolean indices, which would change the recorded shapes.
    return bool(tags and name != "index") or name in ("_linalg_check_errors", "lift_fresh")


def create_step(registry, spec, overrides=None):
    """Return a step, and inputs of which the number of labelled frames varies."""
    training = tiny.create_training(tiny.create_protocol(overrides))
    clips = [replace(clip, labelled=(0, 1, 6)) for clip in training.train]
    batches = [tiny.draw_batch(replace(training, train=clips), index) for index in range(4)]
    assert len({len(batch.labelled_indices) for batch in batches}) > 1
    network = registry.resolve_model(spec).create_network(training.protocol, 0, pretrained=False)
    step = TrainingStep(network, training.protocol, tiny.CPU, 1)
    return step, [load_step_inputs(batch, 4, 0, 0) for batch in batches]


@pytest.mark.parametrize(
    ("spec", "overrides"),
    [
        *((name, {}) for name in tiny.list_memory_names()),
        ("osa:read_order=after", {"train.checkpointing": True, "train.point_density": None}),
    ],
    ids=str,
)
def test_step_never_synchronizes_and_repeats_its_operators(registry, spec, overrides):
    step, (first_inputs, *other_inputs) = create_step(registry, spec, overrides)
    step(first_inputs)
    records = []
    for index, inputs in enumerate(other_inputs):
        step.optimizer.set_lr_factor(1 / (index + 2))
        with OperatorRecorder() as recorder:
            step(inputs)
        records.append((recorder.operators, recorder.calls))
    assert not list(filter(is_synchronizing, recorder.operators))
    assert all(record == records[0] for record in records)


@pytest.mark.parametrize(
    "function", [torch.Tensor.item, bool, torch.nonzero, torch.inverse, lambda _: torch.tensor(1)]
)
def test_recorder_detects_synchronization(function):
    matrix = torch.ones(1, 1)
    with OperatorRecorder() as recorder:
        function(matrix)
    assert any(map(is_synchronizing, recorder.operators))


def test_optimizer_of_resnet50_makes_few_operator_calls(registry):
    protocol = load_protocol("camus")
    network = registry.resolve_model("osa").create_network(protocol, 0, pretrained=False)
    optimizer = create_optimizer(network, protocol.train, 1)
    for _ in range(2):
        for parameter in network.parameters():
            parameter.grad = torch.ones_like(parameter)
        with OperatorRecorder() as recorder:
            optimizer.step()
    assert len(recorder.operators) < 400


def capture_faithfully(function, device):
    function()
    return function


def capture_stale_output(function, device):
    output = function()
    return lambda: (function(), output)[1]


def capture_frozen_rate(function, device):
    return lambda: (function.func.optimizer.set_lr_factor(0.05), function())[1]


def fail_to_capture(function, device):
    function()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    "capture", [capture_faithfully, capture_stale_output, capture_frozen_rate, fail_to_capture]
)
def test_graph_is_used_only_if_it_matches_and_leaves_training_unchanged(
    registry, monkeypatch, caplog, capture
):
    monkeypatch.setattr(step_graph, "capture_graph", capture)
    (eager, inputs), (step, _) = (create_step(registry, "osa") for _ in range(2))
    captured = step_graph.capture_training_step(step, inputs[:2])
    assert (captured is None) == (capture is not capture_faithfully) == ("eager" in caplog.text)
    for training_step, run_step in [(eager, eager), (step, captured or step)]:
        torch.manual_seed(0)
        training_step.optimizer.set_lr_factor(1)
        list(map(run_step, inputs))
    torch.testing.assert_close(
        step.network.state_dict(), eager.network.state_dict(), atol=0, rtol=0
    )
