"""Large-chunk test-time training (Zhang et al., 2025), with a frame as the chunk.

The state is the weights W₁, W₃ [B, hidden, Ck] and W₂ [B, Cv, hidden] of
f(x) = W₂(SiLU(W₁x) ∘ W₃x).
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize, silu

from osabench import Dims, Memory, State, polar
from osabench_ttt.silu import differentiate_silu

MUON_STEPS = [(3.4445, -4.775, 2.0315)] * 5


class LaCT(Memory):
    """LaCT: W' = W + polar(∇ Σ θ f(k)ᵀv), with each row scaled back to its norm."""

    def __init__(self, dims: Dims, hidden: Annotated[int, Field(ge=1, le=4096)] = 40) -> None:
        super().__init__(dims)
        # Keys have unit length, so these give hidden units of unit variance.
        self.W1, self.W3 = (nn.Parameter(torch.randn(hidden, dims.key)) for _ in range(2))
        self.W2 = nn.Parameter(normalize(torch.randn(dims.value, hidden)))
        self.theta = nn.Linear(dims.context, 1, bias=False)

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        return tuple(W.expand(batch, -1, -1) for W in (self.W1, self.W2, self.W3))

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        W1, W2, W3 = state
        return (silu(query @ W1.mT) * (query @ W3.mT)) @ W2.mT

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        W1, W2, W3 = state
        (gate, dgate_dz), linear = differentiate_silu(key @ W1.mT), key @ W3.mT
        d_output = self.theta(context).sigmoid() * value
        d_hidden = d_output @ W2
        updates = (
            polar(key.mT @ (d_hidden * linear * dgate_dz), MUON_STEPS).mT,
            polar(d_output.mT @ (gate * linear), MUON_STEPS),
            polar(key.mT @ (d_hidden * gate), MUON_STEPS).mT,
        )
        return tuple(
            normalize(W + update, dim=2) * W.norm(dim=2, keepdim=True)
            for W, update in zip(state, updates, strict=True)
        )

    def matrix(self, state: State) -> Tensor:
        return state[1]

    def compute_diagnostics(
        self, state: State, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        return {"theta": self.theta(context).sigmoid().mean((1, 2))}
