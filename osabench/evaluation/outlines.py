"""The outlines of masks, as compact SVG path data."""

from typing import Any

import numpy as np
from contourpy import contour_generator
from torch import Tensor
from torch.nn.functional import interpolate, pad

from osabench.results.streams import OUTLINE_SIZE

GRID_SIZE = 48


def trace_outlines(scores: Tensor) -> str:
    """Outline where each structure has the highest of the class scores [classes, h, w]."""
    grid = interpolate(
        scores.float().cpu()[None], (GRID_SIZE, GRID_SIZE), mode="bilinear", antialias=True
    )[0].nan_to_num()
    polygons: list[Any] = []
    for label in range(1, len(grid)):
        others = grid[[index for index in range(len(grid)) if index != label]]
        # The border closes an outline that leaves the frame.
        margin = pad(grid[label] - others.amax(0), (1, 1, 1, 1), value=-1)
        polygons += contour_generator(z=margin.numpy()).lines(0)
    return "".join(map(_format_polygon, polygons))


def _format_polygon(points: np.ndarray) -> str:
    # Index 1 of the padded grid is the centre of the first cell.
    vertices = ((points[:-1] - 0.5) * OUTLINE_SIZE / GRID_SIZE).round().astype(int)
    offsets = " ".join(map(str, np.diff(vertices, axis=0).ravel().tolist()))
    return f"M{vertices[0, 0]} {vertices[0, 1]}l{offsets.replace(' -', '-')}z"
