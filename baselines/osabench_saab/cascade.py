"""The cascade of Saab units: convolutions whose anchors come from PCA."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

ANCHOR_COUNTS = (5, 10, 30, 100, 100)


class Unit(NamedTuple):
    anchors: Tensor
    """[F, C, 3, 3], orthonormal. The first is constant (DC)."""
    bias: Tensor
    """A scalar for all anchors, large enough that every response is non-negative."""

    def __call__(self, maps: Tensor) -> Tensor:
        return F.conv2d(_pad(maps), self.anchors) + self.bias


def fit_anchors(batches: Iterable[Tensor], anchor_count: int) -> Tensor:
    """Return DC and the leading principal components of the residual, by streaming `batches`."""
    patch_count, total, products = 0, torch.zeros(()), torch.zeros(())
    for maps in batches:
        patches = F.unfold(_pad(maps), 3).mT.flatten(0, 1).double()
        patch_count, total = patch_count + len(patches), total + patches.sum(0)
        products = products + patches.T @ patches
    covariance = products / patch_count - torch.outer(total, total) / patch_count**2
    # An orthonormal basis that starts with DC. Its other vectors span the AC subspace.
    basis = torch.linalg.qr(torch.ones_like(covariance).triu().flip(1)).Q
    dc, ac_basis = basis[:, :1].abs(), basis[:, 1:]
    components = torch.linalg.eigh(ac_basis.T @ covariance @ ac_basis).eigenvectors.flip(1)
    anchors = torch.cat([dc, ac_basis @ components[:, : anchor_count - 1]], 1)
    return anchors.T.float().reshape(anchor_count, -1, 3, 3)


def fit_cascade(images: Tensor, depth: int) -> list[Unit]:
    """Fit `depth` units to `images` [N, 1, H, W] in [0, 1]."""
    units: list[Unit] = []
    low, high = torch.zeros(1), torch.ones(1)
    for anchor_count in ANCHOR_COUNTS[:depth]:
        inputs = (
            _pool(apply_cascade(units, batch)[-1]) if units else batch for batch in images.split(16)
        )
        anchors = fit_anchors(inputs, anchor_count)
        # Propagate the bounds of each input channel to the responses, by interval arithmetic.
        extremes = torch.stack([anchors * bound[:, None, None] for bound in (low, high)])
        low, high = extremes.amin(0).sum((1, 2, 3)), extremes.amax(0).sum((1, 2, 3))
        units.append(Unit(anchors, bias := 1.001 * (-low).max().clamp(min=0)))
        low, high = low + bias, high + bias
    return units


def apply_cascade(units: Sequence[Unit], images: Tensor) -> list[Tensor]:
    """Return each unit's output, at half the resolution of the previous one."""
    outputs: list[Tensor] = []
    for unit in units:
        outputs.append(unit(_pool(outputs[-1]) if outputs else images))
    return outputs


def _pad(maps: Tensor) -> Tensor:
    return F.pad(maps, (1, 1, 1, 1), "replicate")


def _pool(maps: Tensor) -> Tensor:
    return F.max_pool2d(maps, 2, ceil_mode=True)
