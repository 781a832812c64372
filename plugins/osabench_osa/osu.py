"""The orthogonalized state update."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from osabench import Dims, polar
from osabench_gdkvm import GatedDelta, Rule
from osabench_osa.quintics import Coefficients, compute_quintics


class OrthonormalStart(GatedDelta):
    """The gated delta rule from a fixed orthonormal S₀.

    From zeros, OSU would amplify rounding error in the null space of the rank-deficient state.
    """

    S0: Tensor

    def __init__(self, dims: Dims, rule: Rule = "exact") -> None:
        super().__init__(dims, rule)
        self.register_buffer("S0", nn.init.orthogonal_(torch.empty(dims.value, dims.key)))

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> Tensor:
        return self.S0.expand(batch, -1, -1)


class OrthogonalizedState(OrthonormalStart):
    """The gated delta rule, then OSU: S = γ · polar(S')."""

    def __init__(
        self,
        dims: Dims,
        ns_steps: Annotated[int, Field(ge=1, le=50)] = 6,
        coefficients: Coefficients = "minimax",
        gamma: Annotated[float, Field(gt=0)] = 1.0,
        rule: Rule = "exact",
    ) -> None:
        super().__init__(dims, rule)
        self.steps = compute_quintics(coefficients, ns_steps)
        self.gamma = gamma

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        return self.gamma * polar(super().write(state, key, value, context), self.steps)
