"""Operators that ONNX lacks, such as linear solves, as matrix products and elementwise ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Compute torch.linalg.solve_triangular, through the inverse of `A`."""
    size, L = A.shape[-1], A.mT if upper else A
    # The recursion needs a power of two, so the identity is appended.
    padding = 2 ** (size - 1).bit_length() - size
    if padding:
        tail = torch.diag(torch.arange(size + padding) >= size).to(L)
        L = pad(L, (0, padding, 0, padding)) + tail
    blocks = _invert_lower_triangular(L.reshape(-1, *L.shape[-2:]), unitriangular)
    inverse = blocks.view(L.shape)[..., :size, :size]
    inverse = inverse.mT if upper else inverse
    return inverse @ B if left else B @ inverse


def _invert_lower_triangular(L: Tensor, has_unit_diagonal: bool) -> Tensor:
    """[[A, 0], [C, D]]⁻¹ = [[A⁻¹, 0], [−D⁻¹CA⁻¹, D⁻¹]], with A and D inverted as one batch.

    A Neumann series would need fewer operators, but cancels badly on nearly identical keys.
    """
    if not (half := L.shape[-1] // 2):
        return torch.ones_like(L) if has_unit_diagonal else 1 / L
    diagonal = torch.cat([L[:, :half, :half], L[:, half:, half:]])
    inverses = _invert_lower_triangular(diagonal, has_unit_diagonal)
    A, D = inverses[: len(L)], inverses[len(L) :]
    return torch.cat([pad(A, (0, half)), torch.cat([-(D @ L[:, half:, :half] @ A), D], 2)], 1)


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Solve by Gauss-Jordan elimination without pivoting, which suits a positive definite `A`."""
    if not left:
        return solve(A.mT, B.mT).mT
    size = A.shape[-1]
    batch_shape = torch.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    rows = torch.cat([X.expand(*batch_shape, -1, -1) for X in (A, B)], -1)
    # Each step drops the pivot's column, and moves its row to the end.
    for _ in range(size):
        pivot_row = rows[..., :1, 1:] / rows[..., :1, :1]
        rows = torch.cat([rows[..., 1:, 1:] - rows[..., 1:, :1] @ pivot_row, pivot_row], -2)
    return rows


def _solve_ex(A: Tensor, B: Tensor, *, left: bool = True, **_: bool) -> tuple[Tensor, Tensor]:
    is_vector = left and B.shape == A.shape[:-1]
    result = solve(A, B[..., None])[..., 0] if is_vector else solve(A, B, left=left)
    return result, A.new_zeros(A.shape[:-2], dtype=torch.int32)


def _attend(*arguments: Any, **options: Any) -> Tensor:
    """The exporter's own attention requires a dimension for heads."""
    return torch.ops.aten._scaled_dot_product_attention_math(*arguments, **options)[0]


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.linalg_solve_triangular.default: solve_triangular,
    torch.ops.aten.scaled_dot_product_attention.default: _attend,
    torch.ops.aten.linalg_solve_ex.default: _solve_ex,
    torch.ops.aten.linalg_solve.default: lambda A, B, left=True: _solve_ex(A, B, left=left)[0],
}
