"""The gated delta rule as a memory."""

import math
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from osabench import Dims, Memory, State, apply_delta_rule

type Rule = Literal["exact", "summed"]

INITIAL_ALPHA = 0.9
MIN_ALPHA = 0.05
"""With a smaller α, the state loses rank in directions that are not written, even with OSU."""
INITIAL_ALPHA_LOGIT = math.log((INITIAL_ALPHA - MIN_ALPHA) / (1 - INITIAL_ALPHA))


class GatedDelta(Memory):
    """The gated delta rule: α decays the state once per frame, and β gates each token's write."""

    legacy_options: ClassVar = {2: {"rule": "summed"}}

    def __init__(self, dims: Dims, rule: Rule = "exact") -> None:
        super().__init__(dims)
        self.rule = rule
        self.alpha = nn.Linear(dims.context, 1)
        self.beta = nn.Linear(dims.context, 1)
        nn.init.constant_(self.alpha.bias, INITIAL_ALPHA_LOGIT)

    def compute_gates(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return α [B, 1, 1] and β [B, N, 1]."""
        alpha = MIN_ALPHA + (1 - MIN_ALPHA) * self.alpha(context.mean(1, keepdim=True)).sigmoid()
        return alpha, self.beta(context).sigmoid()

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        apply_rule = delta_rule if self.rule == "summed" else apply_delta_rule
        return apply_rule(state, key, value, *self.compute_gates(context))

    def compute_diagnostics(
        self, state: State, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        alpha, beta = self.compute_gates(context)
        return {"alpha": alpha.mean((1, 2)), "beta": beta.mean((1, 2))}


def delta_rule(S: Tensor, K: Tensor, V: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """The summed rule: S' = αS + (VᵀBK − αS G) / z, with G = KᵀBK and z = max(1, ‖G‖_F).

    z cancels the overall level of β, so use `apply_delta_rule` in new code. Weights of benchmark
    versions 1 and 2 need this rule, and the plugin files stored with them import it by this name.
    """
    BK = beta * K
    G = K.mT @ BK
    z = torch.linalg.matrix_norm(G, keepdim=True).clamp(min=1)
    decayed = alpha * S
    return decayed + (V.mT @ BK - decayed @ G) / z
