"""A whole training step as a CUDA graph, which is trusted only if it reproduces the eager step."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from osabench.training.batches import Inputs
from osabench.training.step import TrainingStep
from osabench.utils.cuda_graph import capture_graph
from osabench.utils.errors import summarize_error

log = logging.getLogger(__name__)
type StepFunction = Callable[[Inputs], Tensor]
TIME_BUDGET_HINT = " (to rank it with others under a time budget, set train.cuda_graph=false)"
RELATIVE_TOLERANCE = 2e-3
NOISE_TOLERANCE = 4
"""Times the difference between two eager runs, since some CUDA kernels are not deterministic."""


def capture_training_step(step: TrainingStep, trials: Sequence[Inputs]) -> StepFunction | None:
    """Return None unless the graph gives the eager losses and updates. Training is unaffected."""
    snapshot = _Snapshot(step)
    expected, repeated = (_run_trials(step, step, trials, snapshot) for _ in range(2))
    try:
        captured = _capture_step(step, trials[0])
        snapshot.restore()
        actual = _run_trials(captured, step, trials, snapshot)
        for value, reference, repeat in zip(actual, expected, repeated, strict=True):
            noise = NOISE_TOLERANCE * (repeat - reference).norm()
            if not (value - reference).norm() <= noise + RELATIVE_TOLERANCE * reference.norm():
                raise ValueError("the graph does not reproduce the eager step")
    except Exception as error:
        hint = TIME_BUDGET_HINT if step.protocol.budget.seconds else ""
        log.warning("Training is eager, without a CUDA graph: %s%s", summarize_error(error), hint)
        snapshot.restore()
        return None
    return captured


def _capture_step(step: TrainingStep, example: Inputs) -> StepFunction:
    static_inputs = {name: tensor.clone() for name, tensor in example.items()}
    replay_graph = capture_graph(partial(step, static_inputs), step.device)

    def run_captured_step(inputs: Inputs) -> Tensor:
        for name, tensor in inputs.items():
            static_inputs[name].copy_(tensor)
        return replay_graph().clone()

    return run_captured_step


def _run_trials(
    run_step: StepFunction, step: TrainingStep, trials: Sequence[Inputs], snapshot: "_Snapshot"
) -> list[Tensor]:
    """Return the losses and each parameter group's update, at changing rates and seeds."""
    losses = []
    for index, inputs in enumerate(trials, 1):
        torch.manual_seed(index)
        step.optimizer.set_lr_factor(0.05 * index)
        losses.append(run_step(inputs))
    updates = [
        torch.cat([snapshot.compute_change(parameter).flatten() for parameter in group["params"]])
        for group in step.optimizer.param_groups
    ]
    snapshot.restore()
    return [torch.stack(losses).cpu(), *updates]


class _Snapshot:
    """A copy on the host of all that a step changes. It restores in place, as a graph requires."""

    def __init__(self, step: TrainingStep) -> None:
        self._step, self._scaler_state = step, step.scaler.state_dict()
        self._values = {
            tensor: tensor.detach().to("cpu", copy=True) for tensor in self._list_tensors()
        }

    def compute_change(self, parameter: Tensor) -> Tensor:
        return parameter.detach().cpu() - self._values[parameter]

    @torch.no_grad()
    def restore(self) -> None:
        """The optimiser creates its state on first use, as zeros."""
        for tensor in self._list_tensors():
            tensor.copy_(self._values[tensor]) if tensor in self._values else tensor.zero_()
        self._step.scaler.load_state_dict(self._scaler_state)
        self._step.optimizer.zero_grad()

    def _list_tensors(self) -> list[Tensor]:
        network, optimizer = self._step.network, self._step.optimizer
        states = (tensor for state in optimizer.state.values() for tensor in state.values())
        return [*optimizer.list_parameters(), *network.buffers(), *states]
