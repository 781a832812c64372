"""The control model without a memory."""

import torch
from torch import Tensor

from osabench import Memory, State


class Framewise(Memory):
    """No memory: it writes nothing and reads zeros."""

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        return ()

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        return query.new_zeros(*query.shape[:2], self.dims.value)

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        return state
