"""Central moments of a 2-D bool mask."""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    centroid: np.ndarray
    """(row, column), in pixels."""
    central: np.ndarray
    """[4, 4]: the mean of rowⁱ · columnʲ about the centroid, in the units of the spacing."""

    @property
    def covariance(self) -> np.ndarray:
        return self.central[[[2, 1], [1, 0]], [[0, 1], [1, 2]]]

    def compute_third_moment(self, direction: np.ndarray) -> float:
        """Return the mean cube of the pixels' offsets along `direction`."""
        powers, (row, column) = np.arange(4), direction
        weights = [1, 3, 3, 1] * row ** powers[::-1] * column**powers
        return weights @ self.central[powers[::-1], powers]


def compute_moments(mask: np.ndarray, spacing: np.ndarray) -> Moments:
    """`mask` must not be empty. Matrix products avoid listing its pixels."""
    counts = np.count_nonzero(mask, 1), np.count_nonzero(mask, 0)
    centroid = np.array([count @ np.arange(len(count)) / count.sum() for count in counts])
    row_powers, column_powers = (
        np.vander((np.arange(length) - centre) * size, 4, increasing=True)
        for length, centre, size in zip(mask.shape, centroid, spacing, strict=True)
    )
    return Moments(centroid, row_powers.T @ mask @ column_powers / counts[0].sum())
