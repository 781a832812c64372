"""Muon's update for many kernels at once, in a few batched operations."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from osabench.core.orthogonal import compute_polar_weights

NS_COEFFICIENTS = [(3.4445, -4.775, 2.0315)] * 4
"""The coefficients of four quintic Newton-Schulz iterations."""


class KernelBatch:
    """Buffers that stack the updates of kernels [out, in, height, width] as matrices, by shape.

    The iteration runs on Gram matrices, so all shapes with the same shorter side share its calls.
    """

    def __init__(self, kernels: list[Tensor]) -> None:
        indices_by_shape = defaultdict(list)
        for index, kernel in enumerate(kernels):
            indices_by_shape[len(kernel), kernel[0].numel()].append(index)
        self.kernels = kernels
        self.flat_gradients = kernels[0].new_zeros(sum(kernel.numel() for kernel in kernels))
        self._flat_directions = torch.zeros_like(self.flat_gradients)
        self._ranks_sqrt = (
            kernels[0].new_tensor([min(len(k), k[0].numel()) for k in kernels]).sqrt()
        )
        self._stacks_by_rank = defaultdict[int, list[tuple[Tensor, Tensor]]](list)
        views, offset = {}, 0
        for shape, indices in indices_by_shape.items():
            size = len(indices) * math.prod(shape)
            gradients, directions = (
                buffer[offset : offset + size].view(-1, *shape)
                for buffer in (self.flat_gradients, self._flat_directions)
            )
            self._stacks_by_rank[min(shape)].append((gradients, directions))
            for index, *matrices in zip(indices, gradients, directions, strict=True):
                views[index] = [_view_as_kernel(matrix, kernels[index]) for matrix in matrices]
            offset += size
        self.gradients = [views[index][0] for index in range(len(kernels))]
        """For each kernel, its part of `flat_gradients`."""
        self._directions = [views[index][1] for index in range(len(kernels))]

    def rotate_kernels(self, radians: Tensor) -> None:
        """Turn each kernel about `radians` against its orthogonalised gradient, at equal norm."""
        for stacks in self._stacks_by_rank.values():
            _orthogonalize(stacks)
        norms = torch.stack(torch._foreach_norm(self.kernels))
        torch._foreach_mul_(self._directions, (radians * norms / self._ranks_sqrt).unbind())
        torch._foreach_sub_(self.kernels, self._directions)
        new_norms = torch.stack(torch._foreach_norm(self.kernels)).clamp(min=1e-12)
        torch._foreach_mul_(self.kernels, (norms / new_norms).unbind())


def _view_as_kernel(matrix: Tensor, kernel: Tensor) -> Tensor:
    """Keep the kernel's channels-last layout, so that copies between them are contiguous."""
    return matrix.view(kernel.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)


def _orthogonalize(stacks: Sequence[tuple[Tensor, Tensor]]) -> None:
    """For each pair (G, output) of stacked matrices, write polar(G) to the output."""
    grams = [G.bmm(G.mT) if _is_wide(G) else G.mT.bmm(G) for G, _ in stacks]
    weights = compute_polar_weights(torch.cat(grams), NS_COEFFICIENTS).split(list(map(len, grams)))
    for (G, output), W in zip(stacks, weights, strict=True):
        torch.bmm(W, G, out=output) if _is_wide(G) else torch.bmm(G, W, out=output)


def _is_wide(matrices: Tensor) -> bool:
    return matrices.shape[1] < matrices.shape[2]
