"""The position of a file's pixels in the patient, by which a mask is matched to its image."""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

TOLERANCE_PIXELS = 0.25


class Grid(NamedTuple):
    """Maps a (plane, row, column) index to `origin + index @ steps`, in RAS millimetres."""

    origin: np.ndarray
    steps: np.ndarray
    """[3, 3]. The first row is zero if the planes are time points at one position."""

    @property
    def is_placeholder(self) -> bool:
        """Whether it is the identity that nibabel (RAS) or ITK (LPS) writes for a bare array."""
        return self.is_unoriented and np.allclose(np.abs(self.steps[1:]).sum(1), 1)

    @property
    def is_unoriented(self) -> bool:
        """Whether it only scales the axes, so that it implies no flip, rotation or shift."""
        (*_, z), (_, y, _), (x, *_) = self.steps
        is_diagonal = np.allclose(self.steps[::-1], np.diag([x, y, z]))
        return is_diagonal and x * y > 0 and z >= 0 and np.allclose(self.origin, 0)


def reorient(
    values: np.ndarray, grid: Grid, target: Grid, target_shape: tuple[int, ...]
) -> np.ndarray | None:
    """Transpose and flip `values` [planes, H, W] onto `target`. Return None if they do not overlay.

    `target_shape` is (H, W). The distance between planes is not compared: it is arbitrary in a
    clip whose frames are stored as slices.
    """
    corners = np.array([(0, 0, 0), (0, target_shape[0], 0), (0, 0, target_shape[1])])
    expected = target.origin + corners @ target.steps
    tolerance = TOLERANCE_PIXELS * np.linalg.norm(target.steps[1:], axis=1).min()
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        candidate, steps = values.transpose(axes), grid.steps[list(axes)]
        is_flipped = np.less(signs, 0)
        origin = grid.origin + (is_flipped * np.subtract(candidate.shape, 1)) @ steps
        steps = steps * np.array(signs)[:, None]
        if (
            candidate.shape[1:] == target_shape
            and np.linalg.norm(origin + corners @ steps - expected, axis=1).max() <= tolerance
            and steps[0] @ target.steps[0] >= 0
        ):
            return np.flip(candidate, tuple(np.flatnonzero(is_flipped).tolist()))
    return None
