"""The tutorial's plugin: a linear memory whose writes have momentum."""

import torch
from torch import Tensor, nn

from osabench import Dims, Memory, RecurrentModel, State, hookimpl


class Momentum(Memory):
    """M' = μM + VᵀBK / N, and S' = αS + M'."""

    def __init__(self, dims: Dims, mu: float = 0.5, alpha: float = 0.8) -> None:
        super().__init__(dims)
        self.mu, self.alpha = mu, alpha
        self.beta = nn.Linear(dims.context, 1)

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        zeros = super().initial_state(batch, grid, device)
        return zeros, zeros

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        return query @ state[0].mT

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        S, M = state
        M = self.mu * M + (self.beta(context).sigmoid() * value).mT @ key / key.shape[1]
        return self.alpha * S + M, M

    def matrix(self, state: State) -> Tensor:
        return state[0]


@hookimpl
def osabench_models() -> list[RecurrentModel]:
    return [RecurrentModel("momentum", memory=Momentum)]
