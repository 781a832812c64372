"""The nearest matrix with orthonormal columns, by Newton-Schulz iteration."""

from collections.abc import Sequence

import torch
from torch import Tensor


def polar(S: Tensor, steps: Sequence[tuple[float, float, float]]) -> Tensor:
    """X ← aX + bX(XᵀX) + cX(XᵀX)² for each (a, b, c), from X₀ = S / √‖SᵀS‖_F.

    S is [B, rows, columns].
    """
    return S @ compute_polar_weights(S.mT @ S, steps)


def compute_polar_weights(A: Tensor, steps: Sequence[tuple[float, float, float]]) -> Tensor:
    """Return the symmetric W with polar(S) = S·W, from A = SᵀS.

    Every iterate X is S·W for some W, so the loop runs on W and A = XᵀX alone.
    """
    scale = torch.linalg.matrix_norm(A, keepdim=True) + 1e-12
    identity = torch.eye(A.shape[-1], dtype=A.dtype, device=A.device)
    A, W = A / scale, None
    for remaining, (a, b, c) in zip(reversed(range(len(steps))), steps, strict=True):
        P = torch.baddbmm(A, A, A, beta=b, alpha=c).add(identity, alpha=a)
        W = P * scale.rsqrt() if W is None else W.bmm(P)
        if remaining:
            A = P.mT.bmm(A).bmm(P)
    assert W is not None, "polar takes at least one step"
    return W
