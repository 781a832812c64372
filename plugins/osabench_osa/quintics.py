"""The coefficients of each Newton-Schulz step."""

from typing import Literal

import numpy as np

type Quintic = tuple[float, float, float]
"""(a, b, c) of ax + bx³ + cx⁵, which one step applies to every singular value."""
type Coefficients = Literal["minimax", "muon", "taylor"]

MUON: Quintic = (3.4445, -4.775, 2.0315)
TAYLOR: Quintic = (15 / 8, -10 / 8, 3 / 8)
MIN_SINGULAR_VALUE = 0.01
"""The lower bound of the scaled singular values to which the minimax steps are fitted."""
UPPER_MARGIN = 1.001
"""Extends the upper bound: rounding error can exceed it, and a quintic is steep beyond it."""


def compute_quintics(coefficients: Coefficients, step_count: int) -> list[Quintic]:
    if coefficients != "minimax":
        return [MUON if coefficients == "muon" else TAYLOR] * step_count
    quintics, low, high = [], MIN_SINGULAR_VALUE, 1.0
    for _ in range(step_count):
        # As the interval converges to 1, the minimax quintic converges to TAYLOR.
        high *= UPPER_MARGIN
        quintic, error = _fit_minimax_quintic(low, high) if low < 0.999 else (TAYLOR, 0)
        quintics.append(quintic)
        low, high = 1 - error, 1 + error
    return quintics


def _fit_minimax_quintic(low: float, high: float) -> tuple[Quintic, float]:
    """Return the odd quintic p minimizing max |p − 1| on [low, high] (Remez), and that error."""
    x = np.linspace(low, high, 4)
    for _ in range(20):
        equations = np.column_stack([x, x**3, x**5, [1, -1, 1, -1]])
        a, b, c, error = np.linalg.solve(equations, np.ones(4)).tolist()
        x[1:3] = np.sqrt(np.sort(np.roots([5 * c, 3 * b, a]).real))
    return (a, b, c), error
