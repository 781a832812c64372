"""The largest connected component of a 2-D bool mask, and its contour.

The foreground is 4-connected and the background 8-connected.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import label

from osabench.metrics.moments import Moments, compute_moments


class Component(NamedTuple):
    mask: np.ndarray
    """Cropped to its bounding box, with holes filled."""
    offset: tuple[int, int]
    """The (row, column) of that box."""
    spacing: np.ndarray
    contour: np.ndarray
    """Closed, in pixels of the uncropped mask."""
    moments: Moments

    @property
    def centroid(self) -> np.ndarray:
        """In pixels of the uncropped mask."""
        return self.moments.centroid + self.offset


def extract_main_component(mask: np.ndarray, spacing: np.ndarray) -> Component:
    """Return the component with the most pixels. `mask` must not be empty."""
    cropped, (top, left) = crop_to_foreground(mask)
    contour, padded = trace_contour(cropped), np.pad(cropped, 1)
    # If one contour has every edge, there is no island or hole, and labelling is unnecessary.
    if len(contour) <= sum(np.count_nonzero(np.diff(padded, axis=axis)) for axis in (0, 1)):
        labels = label(cropped)[0]
        cropped, (row, column) = crop_to_foreground(labels == np.bincount(labels[cropped]).argmax())
        background = label(~np.pad(cropped, 1), np.ones((3, 3)))[0]
        cropped, top, left = background[1:-1, 1:-1] != background[0, 0], top + row, left + column
        contour = trace_contour(cropped)
    offset = top, left
    return Component(cropped, offset, spacing, contour + offset, compute_moments(cropped, spacing))


def crop_to_foreground(mask: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    top, bottom = np.flatnonzero(mask.any(1))[[0, -1]]
    left, right = np.flatnonzero(mask[top : bottom + 1].any(0))[[0, -1]]
    return mask[top : bottom + 1, left : right + 1], (top, left)


def trace_contour(mask: np.ndarray) -> np.ndarray:
    """Return the closed contour from below the last pixel, through the midpoints of pixel edges.

    Unlike the libraries' marching squares, this visits only the boundary.
    """
    pixels, width = np.pad(mask, 1).tobytes(), mask.shape[1] + 2
    turns = {width: -1, -1: -width, -width: 1, 1: width}
    # An edge lies between the flat indices `inside` and `inside + outward`.
    inside, outward = (last_index := pixels.rindex(1)), width
    indices = [inside, inside + outward]
    while True:
        forward = turns[outward]
        if not pixels[inside + forward]:
            outward = forward
        elif pixels[inside + forward + outward]:
            inside, outward = inside + forward + outward, -forward
        else:
            inside += forward
        indices += inside, inside + outward
        if inside == last_index and outward == width:
            break
    points = np.column_stack(np.divmod(np.array(indices, np.int32), width))
    return (points[::2] + points[1::2]) / 2 - 1
