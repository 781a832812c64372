"""A convolutional GRU (Ballas et al., 2016). The state H is a map [B, hidden, rows, columns]."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from osabench import Dims, Memory


class ConvGRU(Memory):
    """ConvGRU, which ignores keys: H' = (1 − z)H + z tanh(W ∗ [V; rH]), with 3x3 kernels."""

    def __init__(self, dims: Dims, hidden: Annotated[int, Field(ge=1, le=4096)] = 64) -> None:
        super().__init__(dims)
        self.gates = nn.Conv2d(dims.value + hidden, 2 * hidden, 3, padding=1)
        self.candidate = nn.Conv2d(dims.value + hidden, hidden, 3, padding=1)
        self.output = nn.Linear(hidden, dims.value, bias=False)

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> Tensor:
        return torch.zeros(batch, self.output.in_features, *grid, device=device)

    def compute_gates(self, H: Tensor, V: Tensor) -> tuple[Tensor, ...]:
        """Return the update gate z and the reset gate r, which have the shape of H."""
        return self.gates(torch.cat([V, H], 1)).sigmoid().chunk(2, 1)

    def read(self, state: Tensor, query: Tensor, context: Tensor) -> Tensor:
        return self.output(state.flatten(2).mT)

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        V = value.mT.unflatten(2, state.shape[2:])
        z, r = self.compute_gates(state, V)
        return state.lerp(self.candidate(torch.cat([V, r * state], 1)).tanh(), z)

    def compute_diagnostics(
        self, state: Tensor, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        z, r = self.compute_gates(state, value.mT.unflatten(2, state.shape[2:]))
        return {"update": z.mean((1, 2, 3)), "reset": r.mean((1, 2, 3))}
