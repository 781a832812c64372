"""A section's static figures. Each is None where the results contain nothing to draw."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from osabench.metrics.ejection import agreement
from osabench.metrics.spectrum import COLLAPSED_BELOW
from osabench.report.charts import CHARTS, average_named_curves
from osabench.report.document import Panel
from osabench.report.plotting import create_panels, label_split, wrap_label
from osabench.report.styles import COLORS, Legend, create_legend
from osabench.results.sections import Section

DASHES = ["-", "--", ":"]
MARKERS = "osD^v"
MAX_MARKED_POINTS = 16
MAX_MODELS = 12
MAX_COLUMNS = 3
PANEL_WIDTHS = {1: 2.85, 2: 3.2}
"""In inches, by panel count, so that a figure fits one or both columns of a paper."""
LABEL_WIDTH = 24


def _create_grid(
    count: int, width: float, height: float, **shared: bool
) -> tuple[Figure, list[Axes]]:
    row_count = math.ceil(count / MAX_COLUMNS)
    figure, grid = create_panels(row_count, math.ceil(count / row_count), width, height, **shared)
    for axes in grid.flat[count:]:
        axes.remove()
    return figure, list(grid.flat[:count])


def _create_model_panels(
    labels: Sequence[str], x_label: str, y_label: str
) -> tuple[Figure, list[Axes]]:
    figure, grid = _create_grid(len(labels), 2.1, 1.9, sharex=True, sharey=True)
    for axes, label in zip(grid, labels, strict=True):
        axes.set_title(wrap_label(label, LABEL_WIDTH))
        axes.tick_params(labelbottom=True)
    figure.supxlabel(x_label, size=8)
    figure.supylabel(y_label, size=8)
    return figure, grid


def draw_chart(name: str, section: Section, legend: Legend) -> Figure | None:
    panels = [
        replace(panel, series=all_series)
        for panel in CHARTS[name][1](section)
        if (all_series := [series for series in panel.series if series.model in legend])
    ]
    if not panels:
        return None
    figure, grid = _create_grid(len(panels), PANEL_WIDTHS.get(len(panels), 2.15), 2.2)
    handles: dict[str, Any] = {}
    for axes, panel in zip(grid, panels, strict=True):
        handles |= _draw_panel(axes, panel, legend)
    models = [model for model in legend if model in handles]
    _add_legend(figure, [handles[m] for m in models], [legend[m].label for m in models])
    return figure


def _add_legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    """Place it below the panels, in as many columns as fit, and extend the figure by its height."""
    column_inches = 0.6 + 0.06 * min(LABEL_WIDTH, max(map(len, labels)))
    column_count = int(figure.get_figwidth() / column_inches)
    labels = [wrap_label(label, LABEL_WIDTH) for label in labels]
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _draw_panel(axes: Axes, panel: Panel, legend: Legend) -> dict[str, Any]:
    """Return each model's legend handle."""
    handles = {}
    for series in panel.series:
        _, color, dash, marker = legend[series.model]
        handles[series.model] = axes.errorbar(
            series.x,
            series.y,
            series.margin,
            color=COLORS[color],
            ls=DASHES[dash] if len(series.x) > 1 else "",
            marker=MARKERS[marker] if len(series.x) <= MAX_MARKED_POINTS else "",
            ms=3 if len(series.x) > 1 else 4,
            capsize=2,
            elinewidth=0.8,
        )
    if panel.log_ticks:
        axes.set_xscale("log", base=2)
        axes.set_xticks(panel.log_ticks, [f"{tick:g}" for tick in panel.log_ticks])
        axes.set_xlim(panel.log_ticks[0] / 1.25, panel.log_ticks[-1] * 1.25)
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if panel.starts_at_zero:
        axes.set_xlim(0, 1.12 * axes.dataLim.xmax)
    title, x_label = wrap_label(panel.title, LABEL_WIDTH), wrap_label(panel.x_label, 44)
    axes.set(title=title, xlabel=x_label, ylabel=panel.y_label)
    return handles


def draw_singular_values(section: Section, legend: Legend) -> Figure | None:
    curves = [
        {series.model: series for series in average_named_curves(section, name)}
        for name in ("sv_min", "sv_median", "sv_max")
    ]
    if not (models := [model for model in legend if model in curves[0]]):
        return None
    labels = [legend[model].label for model in models]
    figure, grid = _create_model_panels(labels, "Frame", "Singular values")
    for axes, model in zip(grid, models, strict=True):
        frames, color = curves[0][model].x, COLORS[legend[model].color]
        # A linear axis of exponents: a log axis takes ten times as long to lay out.
        low, middle, high = (np.log10(np.maximum(curve[model].y, 1e-9)) for curve in curves)
        axes.fill_between(frames, low, high, color=color, alpha=0.25, lw=0)
        axes.plot(frames, middle, color=color)
        axes.axhline(math.log10(COLLAPSED_BELOW), color="grey", ls=":", lw=0.8)
    grid[0].locator_params("y", integer=True)
    superscripts = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
    grid[0].yaxis.set_major_formatter(
        lambda power, _: "10" + str(round(power)).translate(superscripts)
    )
    grid[0].annotate(
        "collapse",
        (1, -3),
        xycoords=("axes fraction", "data"),
        ha="right",
        va="bottom",
        color="grey",
    )
    return figure


def draw_bland_altman(section: Section, legend: Legend) -> Figure | None:
    # One seed: a mean over seeds would be an ensemble, with less error than any model has.
    runs = {model: section.scored[model][0] for model in legend}
    if not (runs := {m: run for m, run in runs.items() if run.accuracy and run.accuracy.ef_limits}):
        return None
    figure, grid = _create_model_panels(
        [legend[model].label for model in runs],
        "Mean of predicted and true EF (%)",
        "Predicted − true EF (points)",
    )
    for axes, (model, run) in zip(grid, runs.items(), strict=True):
        pairs = [
            (patient.ef_predicted, patient.ef_true)
            for patient in run.patients.values()
            if patient.ef_true is not None
        ]
        predicted, true = np.array(pairs, float).T
        statistics, color = agreement(predicted, true), COLORS[legend[model].color]
        axes.scatter((predicted + true) / 2, predicted - true, 9, color, alpha=0.7, lw=0)
        for level, dash in zip(
            (statistics.bias, *(statistics.limits or ())), ("-", "--", "--"), strict=False
        ):
            axes.axhline(level, color="grey", ls=dash, lw=0.8)
            axes.annotate(
                f"{level:+z.1f}",
                (1, level),
                xycoords=("axes fraction", "data"),
                ha="right",
                va="bottom",
                size=7,
            )
        axes.margins(0.2, 0.15)
    return figure


ALL_FIGURES: dict[str, tuple[str, Callable[[Section, Legend], Figure | None]]] = {
    **{name: (caption, partial(draw_chart, name)) for name, (caption, _) in CHARTS.items()},
    "singular-values": (
        "Singular values of the state over time: median and range",
        draw_singular_values,
    ),
    "bland-altman": ("Bland-Altman plot of EF, for the first seed", draw_bland_altman),
}
FIGURES = (
    "accuracy-speed",
    "score-state",
    "singular-values",
    "long-dice",
    "bland-altman",
    "training",
)
"""Those of the markdown report and the leaderboard."""


def draw_figures(
    section: Section, names: Iterable[str] = FIGURES, legend: Legend | None = None
) -> Iterator[tuple[str, str, Figure]]:
    """Yield each file name, caption and figure. Call it and encode within `apply_style`."""
    if legend is None:
        legend = dict(list(create_legend([section]).items())[:MAX_MODELS])
    for name in names:
        caption, draw = ALL_FIGURES[name]
        if figure := draw(section, legend):
            yield name, caption, label_split(figure, section.first.split)
