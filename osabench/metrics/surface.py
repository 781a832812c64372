"""Distances between the boundary pixels of binary masks, in two or three dimensions."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from osabench.metrics.validation import Spacing, binarize_pair, drop_unit_axes


class SurfaceDistances(NamedTuple):
    to_truth: np.ndarray
    to_prediction: np.ndarray

    @classmethod
    def between(cls, prediction: np.ndarray, truth: np.ndarray, spacing: Spacing = None) -> Self:
        """If exactly one mask is empty, use the image diagonal, so that no case is excluded."""
        masks, scale = drop_unit_axes(binarize_pair(prediction, truth), spacing)
        predicted, true = (_locate_boundary(mask) * scale for mask in masks)
        if len(predicted) and len(true):
            return cls(KDTree(true).query(predicted)[0], KDTree(predicted).query(true)[0])
        distance = np.linalg.norm(masks[0].shape * scale) if len(predicted) or len(true) else 0.0
        return cls(np.array([distance]), np.array([distance]))

    def hd95(self, pooled: bool = False) -> float:
        directions = [np.concatenate(self)] if pooled else self
        return float(max(np.percentile(distances, 95) for distances in directions))

    def assd(self) -> float:
        return float(np.concatenate(self).mean())


def _locate_boundary(mask: np.ndarray) -> np.ndarray:
    """Return the indices of the pixels that share a face with the background or the border."""
    # Shifted copies are several times as fast as scipy's `binary_erosion`.
    interior = padded = np.pad(mask, 1)
    for axis, shift in product(range(mask.ndim), (1, -1)):
        interior = interior & np.roll(padded, shift, axis)
    return np.column_stack(np.unravel_index(np.flatnonzero(padded ^ interior), padded.shape)) - 1


def hd95(
    prediction: np.ndarray,
    truth: np.ndarray,
    spacing: Spacing = None,
    pooled: bool = False,
) -> float:
    """Return the larger directed 95th percentile (MONAI), or if `pooled` that of both (MedPy)."""
    return SurfaceDistances.between(prediction, truth, spacing).hd95(pooled)


def assd(prediction: np.ndarray, truth: np.ndarray, spacing: Spacing = None) -> float:
    return SurfaceDistances.between(prediction, truth, spacing).assd()
