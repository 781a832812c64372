"""Masks drawn over their frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from osabench.core.clip import Pixels
from osabench.report.plotting import create_panels, wrap_label

TRUTH_COLOR, PREDICTION_COLOR = "#00C896", "#FF9F1C"
CASES = ("best", "median", "worst")
NAME_WIDTH = 56


def draw_overlay(
    axes: Axes, frame: Pixels, masks: Mapping[str, Pixels], spacing: Sequence[float] | None
) -> None:
    """Draw the frame at its true aspect ratio, with the outlines of `masks`, keyed by color."""
    height, width = next(iter(masks.values())).shape
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    aspect = 1 if spacing is None else spacing[0] / spacing[1]
    axes.imshow(
        frame, "gray", vmin=0, vmax=255, extent=extent, aspect=aspect, interpolation="bilinear"
    )
    for color, mask in masks.items():
        for label in np.unique(mask[mask > 0]):
            axes.contour(mask == label, [0.5], colors=color, linewidths=0.8)
    axes.set_axis_off()


def draw_examples(files: Mapping[str, Path]) -> Figure:
    """Draw a row for each model, from the examples.npz of one of its runs."""
    figure, grid = create_panels(len(files), len(CASES), 2.2, 2.05)
    for row, (model, file) in zip(grid, files.items(), strict=True):
        with np.load(file, allow_pickle=False) as arrays:
            for axes, case in zip(row, CASES, strict=True):
                truth, prediction = arrays[f"{case}_truth"], arrays[f"{case}_prediction"]
                masks = {TRUTH_COLOR: truth, PREDICTION_COLOR: prediction}
                draw_overlay(axes, arrays[f"{case}_frame"], masks, arrays[f"{case}_spacing"])
                # The name has a line of its own, which may extend over the whole row.
                name = f"{wrap_label(model, NAME_WIDTH)}\n" * (case == "median")
                axes.set_title(f"{name}{case}: {arrays[f'{case}_dice']:.1f} Dice")
    lines = [Line2D([], [], color=color) for color in (TRUTH_COLOR, PREDICTION_COLOR)]
    figure.legend(lines, ["truth", "prediction"], loc="outside lower center", ncols=2)
    return figure
