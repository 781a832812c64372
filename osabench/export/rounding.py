"""Rounding weights with error compensation, as in GPTQ (Frantar et al., ICLR 2023)."""

import torch
from torch import Tensor

DAMPING = 1e-3
"""Added to the Gram matrix's diagonal, as a fraction of its mean."""
BLOCK_SIZE = 128


def round_weights(weight: Tensor, gram: Tensor, max_level: int) -> Tensor:
    """Round `weight` [outputs, inputs] to multiples of each row's peak magnitude / `max_level`.

    After each input is rounded, the later ones take the least-squares correction of its error, on
    data X with `gram` = XᵀX. A row keeps its peak, from which a quantiser recovers its scale.
    """
    peaks, peak_indices = weight.abs().max(1)
    scales = peaks.clamp(min=1e-12) / max_level
    H = gram.double() + (DAMPING * gram.diag().mean() + 1e-12) * torch.eye(len(gram))
    U = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(H)), upper=True)
    U = (U / U.diag()[:, None]).to(weight.dtype)
    W = weight.T.clone(memory_format=torch.contiguous_format)
    errors = torch.empty_like(W)
    for start in range(0, len(W), BLOCK_SIZE):
        end = min(start + BLOCK_SIZE, len(W))
        for index in range(start, end):
            rounded = (W[index] / scales).round().clamp(-max_level, max_level) * scales
            rounded = torch.where(peak_indices == index, weight[:, index], rounded)
            errors[index], W[index] = rounded - W[index], rounded
            W[index + 1 : end].addr_(U[index, index + 1 : end], errors[index])
        W[end:].addmm_(U[start:end, end:].T, errors[start:end])
    return W.T
