"""Mamba-2 (Dao and Gu, 2024). S is [B, Cv, Ck], and each head owns Cv / heads of its rows."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import softplus

from osabench import Dims, Memory


class Mamba2(Memory):
    """Mamba-2: per head, S' = exp(−e^A · mean Δ) S + (ΔV)ᵀK / N."""

    def __init__(self, dims: Dims, heads: Annotated[int, Field(ge=1)] = 4) -> None:
        super().__init__(dims)
        if dims.value % heads:
            raise ValueError(f"heads={heads} must divide value_dim={dims.value}")
        self.head_size = dims.value // heads
        self.delta = nn.Linear(dims.context, heads)
        # The heads start with half-lives of about 1 to 20 frames.
        self.A = nn.Parameter(torch.linspace(0, -3, heads))

    def compute_gates(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decay α [B, heads] and the step Δ [B, N, heads]."""
        delta = softplus(self.delta(context))
        return (-self.A.exp() * delta.mean(1)).exp(), delta

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        gates = self.compute_gates(context)
        alpha, delta = (gate.repeat_interleave(self.head_size, -1) for gate in gates)
        return alpha[:, :, None] * state + (delta * value).mT @ key / key.shape[1]

    def compute_diagnostics(
        self, state: Tensor, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        alpha, delta = self.compute_gates(context)
        return {"alpha": alpha.mean(1), "delta": delta.mean((1, 2))}
