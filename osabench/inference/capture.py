"""One recurrent step as a CUDA graph, since kernel launch overhead dominates its latency."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor

from osabench.core.memory import State, clone_tensors, get_state_tensors
from osabench.core.model import Segmented
from osabench.utils.cuda_graph import capture_graph
from osabench.utils.errors import summarize_error

log = logging.getLogger(__name__)
type StepFunction = Callable[[Tensor, State], Segmented]
MAX_RELATIVE_ERROR = 1e-3


class CapturedStep:
    def __init__(self, step: StepFunction, frame: Tensor, state: State) -> None:
        self._frame, self._state = frame.clone(), clone_tensors(state)
        self._replay = capture_graph(partial(step, self._frame, self._state), frame.device)

    def __call__(self, frame: Tensor, state: State) -> Segmented:
        self._frame.copy_(frame)
        static_tensors = get_state_tensors(self._state)
        for static_tensor, tensor in zip(static_tensors, get_state_tensors(state), strict=True):
            static_tensor.copy_(tensor)
        scores, next_state = self._replay()
        # The next replay overwrites the graph's outputs, and may belong to another clip.
        return Segmented(scores.clone(), clone_tensors(next_state))


def capture_step(step: StepFunction, frames: Sequence[Tensor]) -> CapturedStep | None:
    """Return None unless the graph reproduces `step` on a clip of distinct `frames`."""
    state = step(frames[0], None).state
    try:
        if any(tensor.device != frames[0].device for tensor in get_state_tensors(state)):
            raise ValueError(f"part of the state is not on {frames[0].device}")
        captured = CapturedStep(step, frames[0], state)
        for frame in frames[1:]:
            actual, expected = captured(frame, state), step(frame, state)
            if not all(map(_are_close, _list_tensors(actual), _list_tensors(expected))):
                raise ValueError("the graph does not reproduce the eager step")
            state = expected.state
    except Exception as error:
        log.warning("Streaming is eager, without a CUDA graph: %s", summarize_error(error))
        return None
    return captured


def _list_tensors(output: Segmented) -> list[Tensor]:
    return [output.scores, *get_state_tensors(output.state)]


def _are_close(actual: Tensor, expected: Tensor) -> bool:
    if actual.shape != expected.shape or not expected.is_floating_point():
        return actual.equal(expected)
    # Equal infinities, as in an attention mask, are no error.
    error = (actual - expected).where(actual != expected, 0).float().norm()
    return bool(error <= MAX_RELATIVE_ERROR * expected.nan_to_num(0, 0, 0).float().norm())
