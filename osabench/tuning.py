"""Fair tuning: one grid of options for every model, scored on validation data."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from statistics import fmean
from typing import Any

from osabench import api
from osabench.comparison import Comparison
from osabench.core.model import Model
from osabench.registry import Registry
from osabench.report.averages import MODEL_COLUMN
from osabench.report.document import Column, Row, Table
from osabench.utils.errors import InputError

log = logging.getLogger(__name__)
MAX_GRID_POINTS = 1000


@dataclass(frozen=True)
class Tuning:
    rows: list[Row]
    """For each model: `model`, `best` (a model string or None), `score`, `edges` and `trials`."""
    comparison: Comparison

    @property
    def best(self) -> dict[str, str | None]:
        return {row["model"]: row["best"] for row in self.rows}

    def create_table(self) -> Table:
        points = [trial["options"] for trial in self.rows[0]["trials"]]
        columns = [
            Column(", ".join(point.values()), f"{{score{index}:.2f}}")
            for index, point in enumerate(points)
        ]
        rows = [
            row | {f"score{index}": trial["score"] for index, trial in enumerate(row["trials"])}
            for row in self.rows
        ]
        notes = [f"Next: --models {','.join(filter(None, self.best.values()))}"]
        title = f"Validation score by {', '.join(points[0])}"
        return Table(
            title, [MODEL_COLUMN, *columns, Column("Best", "{best}", text=True)], rows, notes
        )


def tune(
    models: str | Sequence[str],
    grid: Mapping[str, Sequence[object]],
    protocol: Any = "phantom",
    **options: Any,
) -> Tuning:
    """Run every model at every point of `grid`. `options` are those of `run`, but for `split`."""
    axes = {name: list(dict.fromkeys(map(str, values))) for name, values in grid.items()}
    if not 1 < (point_count := prod(map(len, axes.values()))) <= MAX_GRID_POINTS:
        raise InputError(f"--grid must have 2 to {MAX_GRID_POINTS} points, not {point_count}.")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    registry = Registry(api.list_paths(options.get("plugins", ())))
    trials = {
        model.name: [_configure_trial(registry, model, point) for point in points]
        for model in api.resolve_models(registry, models)
    }
    specs = [trial.name for model_trials in trials.values() for trial in model_trials]
    comparison = api.run(specs, protocol, split="val", timing=False, **options)
    rows = [_select_best(name, trials[name], points, comparison) for name in trials]
    return Tuning(rows, comparison)


def _configure_trial(registry: Registry, model: Model, point: dict[str, str]) -> Model:
    """Omit options at their defaults from the name, to reuse the runs of the plain name."""
    assignments = {name: f"{name}={value}" for name, value in point.items()}
    settings = registry.resolve_model(":".join([model.name, *assignments.values()])).settings
    changed = [text for name, text in assignments.items() if settings[name] != model.settings[name]]
    return registry.resolve_model(":".join([model.name, *changed]))


def _select_best(
    name: str, trials: list[Model], points: list[dict[str, str]], comparison: Comparison
) -> Row:
    """A trial has a score only if all of its seeds finished. A tie goes to the shorter string."""
    scores = {}
    for trial in trials:
        seed_scores = [result.score for result in comparison.results if result.model == trial.name]
        if None not in seed_scores:
            scores[trial] = fmean(score or 0 for score in seed_scores)
    best = max(scores, key=lambda trial: (scores[trial], -len(trial.name)), default=None)
    leaders = [trial for trial in scores if best and scores[trial] == scores[best]]
    edges = [option for option in points[0] if _is_on_edge(option, leaders, trials)]
    for option in edges:
        value = leaders[0].settings[option]
        log.warning("%s: the best %s, %g, is on the grid's edge. Extend it.", name, option, value)
    return {
        "model": name,
        "best": best and best.name,
        "score": best and scores[best],
        "edges": edges,
        "trials": [
            {"model": trial.name, "options": point, "score": scores.get(trial)}
            for trial, point in zip(trials, points, strict=True)
        ],
    }


def _is_on_edge(option: str, leaders: list[Model], trials: list[Model]) -> bool:
    """Whether all `leaders` have the least number on the grid for `option`, or all the greatest."""
    numbers = {value for trial in trials if type(value := trial.settings[option]) in (int, float)}
    best_values = [trial.settings[option] for trial in leaders]
    return len(numbers) > 1 and any(
        best_values and all(value == edge for value in best_values)
        for edge in (min(numbers), max(numbers))
    )
