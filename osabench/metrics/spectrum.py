"""Singular value statistics of a memory's state."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from osabench.metrics.validation import validate_finite

COLLAPSED_BELOW = 1e-3


class Spectrum(NamedTuple):
    """Each field has one value per matrix."""

    collapsed: np.ndarray
    orth_error: np.ndarray
    sv_mean: np.ndarray
    sv_var: np.ndarray
    sv_ratio: np.ndarray
    effective_rank: np.ndarray
    sv_min: np.ndarray
    sv_median: np.ndarray
    sv_max: np.ndarray


def spectrum(matrices: np.ndarray) -> Spectrum:
    """Summarize the singular values of `matrices` [..., rows, columns], in float64."""
    return summarize_singular_values(np.linalg.svdvals(validate_finite("matrices", matrices)))


def summarize_singular_values(sigma: np.ndarray) -> Spectrum:
    """Summarize `sigma` [..., count]. A zero matrix has rank 0 and OrthE √count."""
    sv_min, sv_max = sigma.min(-1), sigma.max(-1)
    energy = _divide_safely(sigma**2, (sigma**2).mean(-1, keepdims=True))
    entropy = entr(_divide_safely(sigma, sigma.sum(-1, keepdims=True))).sum(-1)
    return Spectrum(
        collapsed=sv_min < COLLAPSED_BELOW,
        # ‖SᵀS / mean(σ²) − I‖_F, in the basis where SᵀS is diagonal.
        orth_error=np.linalg.norm(energy - 1, axis=-1),
        sv_mean=sigma.mean(-1),
        sv_var=sigma.var(-1),
        sv_ratio=_divide_safely(sv_min, sv_max),
        effective_rank=np.exp(entropy) * (sv_max > 0),
        sv_min=sv_min,
        sv_median=np.median(sigma, axis=-1),
        sv_max=sv_max,
    )


def _divide_safely(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, 1)
