"""Titans (Behrouz et al., 2025).

The state is the weights W₁ [B, hidden, Ck] and W₂ [B, Cv, hidden] of f(k) = W₂ SiLU(W₁k), and
their momenta M₁ and M₂.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import silu

from osabench import Dims, Memory, State
from osabench_ttt.silu import differentiate_silu


class Titans(Memory):
    """Titans: M' = ηM − ∇L and W' = W₀ + α(W − W₀) + M', for L = Σ θ‖f(k) − v‖² / N."""

    def __init__(self, dims: Dims, hidden: Annotated[int, Field(ge=1, le=4096)] = 24) -> None:
        super().__init__(dims)
        # Keys have unit length, so these give hidden units of unit variance.
        self.W1 = nn.Parameter(torch.randn(hidden, dims.key))
        self.W2 = nn.Parameter(torch.zeros(dims.value, hidden))
        self.alpha, self.eta, self.theta = (nn.Linear(dims.context, 1) for _ in range(3))
        nn.init.constant_(self.alpha.bias, 2.2)

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        W1, W2 = self.W1.expand(batch, -1, -1), self.W2.expand(batch, -1, -1)
        return W1, W2, torch.zeros_like(W1), torch.zeros_like(W2)

    def compute_gates(self, context: Tensor) -> dict[str, Tensor]:
        """Return α and η [B, 1, 1], and θ [B, N, 1]."""
        mean = context.mean(1, keepdim=True)
        logits = {"alpha": self.alpha(mean), "eta": self.eta(mean), "theta": self.theta(context)}
        return {name: logit.sigmoid() for name, logit in logits.items()}

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        return silu(query @ state[0].mT) @ state[1].mT

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        W1, W2, M1, M2 = state
        alpha, eta, theta = self.compute_gates(context).values()
        h, dh_dz = differentiate_silu(key @ W1.mT)
        error = h @ W2.mT - value
        dL_df = error * (2 * theta / key.shape[1])
        g1, g2 = (dL_df @ W2 * dh_dz).mT @ key, dL_df.mT @ h
        # Polyak's step, 2L / ‖∇L‖², caps the rate, or descent diverges on nearly identical keys.
        step = 1 / ((_dot(g1, g1) + _dot(g2, g2)) / (_dot(dL_df, error) + 1e-12)).clamp(min=1)
        M1, M2 = eta * M1 - step * g1, eta * M2 - step * g2
        return self.W1.lerp(W1, alpha) + M1, self.W2.lerp(W2, alpha) + M2, M1, M2

    def matrix(self, state: State) -> Tensor:
        return state[1]

    def compute_diagnostics(
        self, state: State, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        return {name: gate.mean((1, 2)) for name, gate in self.compute_gates(context).items()}


def _dot(X: Tensor, Y: Tensor) -> Tensor:
    return (X * Y).sum((1, 2), keepdim=True)
