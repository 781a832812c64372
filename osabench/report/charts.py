"""A section's charts, as data. The page draws them with Plotly, and figures with Matplotlib."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from osabench.data.exam_tracks import EXAM_TRACKS
from osabench.report.document import Panel, Series
from osabench.report.verdicts import METRIC_TITLES
from osabench.results.schema import Result
from osabench.results.sections import Section

type Curve = list[tuple[float, float]]
MAX_LOG_TICKS = 8
RECALL_LEVEL_LABELS = {
    "capacity": "Pairs",
    "correlated": "Pairs",
    "overwrite": "Bindings of each key",
    "retention": "Distractor frames after the pairs",
    "recency": "Frames before the pairs",
    "denoise": "Noisy repetitions",
}


def average_curves(section: Section, get_curve: Callable[[Result], Curve | None]) -> list[Series]:
    """Average each model's curves over its seeds, at the first seed's positions."""
    all_series = []
    for model, runs in section.scored.items():
        if curves := [np.array(curve).T for run in runs if (curve := get_curve(run))]:
            x = curves[0][0]
            y = np.mean([np.interp(x, *curve) for curve in curves], 0)
            all_series.append(Series(model, x.tolist(), y.tolist()))
    return all_series


def average_named_curves(section: Section, name: str) -> list[Series]:
    return average_curves(section, lambda run: run.curves.get(name))


def _generate_level_panels(section: Section) -> Iterator[Panel]:
    for track in [] if section.first.protocol.is_recall else _list_tracks(section):
        x_label = "Frames since the last clear one" if track in EXAM_TRACKS else "Level"
        yield Panel(track, x_label, "Dice", _average_levels(section, track))


def _generate_recall_panels(section: Section) -> Iterator[Panel]:
    for track in _list_tracks(section) if section.first.protocol.is_recall else []:
        all_series = _average_levels(section, track)
        levels = sorted({x for series in all_series for x in series.x})
        yield Panel(track, RECALL_LEVEL_LABELS.get(track, "Level"), "100 cos²", all_series, levels)


def _generate_view_change_panels(section: Section) -> Iterator[Panel]:
    for track in _list_tracks(section):
        all_series = average_named_curves(section, f"since_view_change/{track}")
        yield Panel(track, "Frames since the view changed", "Dice", all_series)


def _generate_speed_panels(section: Section) -> Iterator[Panel]:
    """Use the hardware and mode in which most models were timed."""
    speeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for model, runs in section.scored.items():
        for speed in filter(None, (run.speed for run in runs)):
            speeds[f"{speed.hardware}; {speed.mode}"][model].append(speed.stream_fps)
    hardware = max(sorted(speeds), key=lambda name: len(speeds[name]), default="")
    fps = {model: fmean(values) for model, values in speeds[hardware].items()}
    for metric in ("score", "dice") if _list_tracks(section) else ("dice", "shadow"):
        panel = _plot_scores(section, metric, f"Streaming fps ({hardware})", fps)
        yield replace(panel, starts_at_zero=True)


def _generate_state_panels(section: Section) -> Iterator[Panel]:
    sizes = {
        model: run.memory.state_bytes / 1024
        for model, runs in section.scored.items()
        for run in runs
        if run.memory and run.memory.state_bytes
    }
    if len(sizes) > 1:
        low, high = (math.log2(size(sizes.values())) for size in (min, max))
        step = math.ceil((high - low + 1) / MAX_LOG_TICKS)
        ticks = [2.0**power for power in range(math.floor(low), math.ceil(high) + step, step)]
        yield replace(_plot_scores(section, "score", "State (KiB)", sizes), log_ticks=ticks)


def _generate_long_panels(section: Section) -> Iterator[Panel]:
    yield Panel("", "Frame of the long track", "Dice", average_named_curves(section, "long_dice"))


def _generate_training_panels(section: Section) -> Iterator[Panel]:
    for name, label in {"loss": "Training loss", "validation_loss": "Validation loss"}.items():
        yield Panel("", "Step", label, average_named_curves(section, name))


def _list_tracks(section: Section) -> list[str]:
    return list({track: None for result in section.results for track in result.tracks})


def _average_levels(section: Section, track: str) -> list[Series]:
    def get_curve(run: Result) -> Curve:
        levels = run.levels.get(track, {}).items()
        return sorted((int(n), score) for n, score in levels if n.removeprefix("-").isdecimal())

    return average_curves(section, get_curve)


def _plot_scores(section: Section, metric: str, x_label: str, x: dict[str, float]) -> Panel:
    comparison = section.comparisons.get(metric)
    estimates = {model: comparison.estimate_score(model) for model in x} if comparison else {}
    all_series = [Series(model, [x[model]], [e.mean], e.margin) for model, e in estimates.items()]
    return Panel("", x_label, METRIC_TITLES[metric], all_series)


CHARTS: dict[str, tuple[str, Callable[[Section], Iterator[Panel]]]] = {
    "levels": ("Dice since the last clear frame (long gaps are rare)", _generate_level_panels),
    "view-change": ("Dice since the last view change", _generate_view_change_panels),
    "recall": ("Recall against load and distance", _generate_recall_panels),
    "accuracy-speed": ("Accuracy against speed, with 95 % intervals", _generate_speed_panels),
    "score-state": ("Score against the size of the state", _generate_state_panels),
    "long-dice": ("Dice over time on the long track", _generate_long_panels),
    "training": ("Training curves", _generate_training_panels),
}
"""By name, the caption and the panels, of which those without series are not drawn."""
