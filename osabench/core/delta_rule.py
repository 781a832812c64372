"""The gated delta rule, for all the tokens of a frame."""

import torch
from torch import Tensor

CHUNK_TOKENS = 256
"""The solve is quadratic in the token count, so longer sequences are written chunk by chunk."""


def apply_delta_rule(
    state: Tensor, key: Tensor, value: Tensor, alpha: Tensor, beta: Tensor
) -> Tensor:
    """Decay the state S by α once, then apply S ← S + β(v − Sk)kᵀ for each token in order.

    In closed form, S' = αS + (V − αKSᵀ)ᵀW, where W = B(I + tril(BKKᵀ))⁻ᵀK and B = diag(β).

    state [B, Cv, Ck], key [B, N, Ck], value [B, N, Cv], alpha [B, 1, 1] or [B, 1, Ck],
    beta [B, N, 1].
    """
    S = alpha * state
    for K, V, B in zip(*(x.split(CHUNK_TOKENS, 1) for x in (key, value, beta)), strict=True):
        # The solver reads only the entries above the diagonal.
        W = B * torch.linalg.solve_triangular(K @ (B * K).mT, K, upper=True, unitriangular=True)
        S = S.baddbmm(V.baddbmm(K, S.mT, alpha=-1).mT, W)
    return S
