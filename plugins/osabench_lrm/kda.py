"""Kimi Delta Attention (Kimi Linear, 2025)."""

from torch import nn

from osabench import Dims
from osabench_gdkvm.delta import INITIAL_ALPHA_LOGIT, GatedDelta


class KDA(GatedDelta):
    """KDA: the gated delta rule with one α per key channel, so that S decays to S diag(α)."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.alpha = nn.Linear(dims.context, dims.key)
        nn.init.constant_(self.alpha.bias, INITIAL_ALPHA_LOGIT)
