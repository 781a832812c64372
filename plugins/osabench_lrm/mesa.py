"""The Mesa layer (von Oswald et al., 2025). The state is G [B, Cv, Ck] and H [B, Ck, Ck]."""

import torch
from torch import Tensor, nn

from osabench import Dims, State
from osabench_gdkvm.delta import GatedDelta

MIN_LAMBDA = 1e-3
"""Keeps H + Λ invertible in float32 when all keys are identical."""


class Mesa(GatedDelta):
    """Mesa: ridge regression. G' = αG + VᵀBK, H' = αH + KᵀBK, and a read is Q (H + Λ)⁻¹ Gᵀ."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.log_lambda = nn.Parameter(torch.zeros(dims.key))

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        G = super().initial_state(batch, grid, device)
        return G, G.new_zeros(batch, self.dims.key, self.dims.key)

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        G, H = state
        Lambda = (MIN_LAMBDA + self.log_lambda.exp()).diag()
        # Unlike solve, solve_ex does not read an error code on the host.
        return torch.linalg.solve_ex(H + Lambda, query, left=False).result @ G.mT

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        (G, H), (alpha, beta) = state, self.compute_gates(context)
        BK = beta * key
        return (alpha * G).baddbmm(value.mT, BK), (alpha * H).baddbmm(key.mT, BK)

    def matrix(self, state: State) -> Tensor:
        return state[0]
