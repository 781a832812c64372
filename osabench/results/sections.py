"""Which results may be ranked against each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from osabench.results.schema import AblationRecord, Declarations, Patient, Record, Result
from osabench.results.statistics import ScoreComparison, correct_jointly
from osabench.utils.hashing import compute_digest


def compute_section_key(result: Result) -> str:
    # An equal time is an equal budget only on equal hardware, and in one mode.
    is_timed = result.protocol.settings.get("budget.seconds")
    return compute_digest(
        result.protocol.digest,
        result.data and result.data.digest,
        result.split,
        result.provenance.benchmark_version,
        result.trained_on and result.trained_on.digest,
        str(result.provenance.hardware) if is_timed else None,
        *filter(None, [result.provenance.scoring_digest, result.provenance.encoder_digest]),
        *filter(None, [is_timed and result.provenance.training_mode]),
    )


@dataclass(frozen=True)
class Section:
    """Results with the same protocol, decoded data, split, benchmark version and encoder."""

    results: list[Result]

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def title(self) -> str:
        result = self.first
        trained = f", trained on {result.trained_on.name}" if result.trained_on else ""
        split = ", validation split" * (result.split == "val")
        return f"{result.protocol.name} ({compute_section_key(result)[:6]}){trained}{split}"

    @cached_property
    def runs(self) -> dict[str, list[Result]]:
        """By row label. Versions of a model, and evaluations of different weights, are rows."""
        versions = defaultdict(set)
        for result in self.results:
            versions[result.model].add(_get_version(result))
        runs, counts = defaultdict(list), Counter[object]()
        for result in self.results:
            is_ambiguous = len(versions[result.model]) > 1
            label = result.model + f" @{_get_version(result)[:6]}" * is_ambiguous
            if runtime := result.provenance.runtime:
                label += f" ({runtime})"
            if result.trained_on:
                counts[key := (label, result.seed)] += 1
                label += f" #{counts[key]}" * (counts[key] > 1)
            runs[label].append(result)
        return dict(runs)

    @cached_property
    def scored(self) -> dict[str, list[Result]]:
        """One result per scored seed. A seed that was run on several machines is averaged."""
        replicates: dict[str, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for model, runs in self.runs.items():
            for run in filter(lambda run: run.score is not None, runs):
                replicates[model][run.seed].append(run)
        return {
            model: [_average_replicates(by_seed[seed]) for seed in sorted(by_seed)]
            for model, by_seed in replicates.items()
        }

    @cached_property
    def missing_seeds(self) -> dict[str, list[int]]:
        """For each incomplete model, the seeds up to its highest that are absent or unfinished."""
        missing = {}
        for model, scored in self.scored.items():
            runs = self.runs[model]
            # A crash or a memory limit belongs to one machine, but divergence to the model.
            diverged = {run.seed for run in runs if run.status == "diverged"}
            finished = {run.seed for run in scored} - diverged
            if seeds := sorted({*range(max(run.seed for run in runs) + 1)} - finished):
                missing[model] = seeds
        return missing

    @cached_property
    def controls(self) -> list[str]:
        return [
            model for model, runs in self.scored.items() if _get_declarations(runs[0]).is_control
        ]

    @cached_property
    def external(self) -> list[str]:
        """The rows that `score` made from supplied masks."""
        return [model for model, runs in self.scored.items() if runs[0].provenance.is_external]

    @cached_property
    def ablations(self) -> list[AblationRecord]:
        """The declared ablations whose models were all scored."""
        declared = (a for result in self.results for a in _get_declarations(result).ablations)
        return [
            ablation
            for ablation in dict.fromkeys(declared)
            if all(model in self.scored for _, *pair in ablation.rows for model in pair)
        ]

    @cached_property
    def comparisons(self) -> dict[str, ScoreComparison]:
        """By metric: score, dice, shadow, and the protocol's tracks and metrics."""
        if not self.scored:
            return {}
        first = self.scored[min(self.scored, key=lambda model: model in self.external)][0]
        values = {
            model: [{id: _list_values(p) for id, p in run.patients.items()} for run in runs]
            for model, runs in self.scored.items()
        }
        initializations = {
            model: [run.train and run.train.init_digest for run in runs]
            for model, runs in self.scored.items()
        }
        comparisons = {}
        for metric in ["score", "dice", "shadow", *first.tracks, *first.metrics]:
            # Supplied masks have no tracks, and must not remove the other models' patients.
            models = {
                model: runs
                for model, runs in values.items()
                if model not in self.external
                or any(patient.get(metric) is not None for patient in runs[0].values())
            }
            # Over the patients for whom every run has a value.
            id_sets = [
                {id for id, patient in run.items() if patient.get(metric) is not None}
                for runs in models.values()
                for run in runs
            ]
            if id_sets and (ids := sorted(set.intersection(*id_sets))):
                scores = {
                    model: np.array([[run[id][metric] for id in ids] for run in runs])
                    for model, runs in models.items()
                }
                options = dict(_get_declarations(first).metrics.get(metric, {}))
                comparisons[metric] = ScoreComparison(
                    scores, initializations, self.missing_seeds, **options
                )
        correct_jointly([comparisons[track] for track in first.tracks if track in comparisons])
        return comparisons


def group_into_sections(results: Iterable[Result]) -> list[Section]:
    """Group `results`, without duplicates, in an order that does not depend on theirs."""
    unique = {(result.model, result.seed, result.model_dump_json()): result for result in results}
    ordered = [unique[key] for key in sorted(unique)]
    groups: dict[str, list[Result]] = defaultdict(list)
    # A crashed run has no hardware, and it and a model such as a decision tree have no frozen
    # encoder. Such a result joins every section that differs only in what it lacks.
    for result in sorted(ordered, key=lambda result: len(_list_absent_fields(result))):
        key, absent = compute_section_key(result), dict.fromkeys(_list_absent_fields(result))
        matches = [
            other_key
            for other_key, (first, *_) in groups.items()
            if compute_section_key(first.replace_provenance(**absent)) == key
        ]
        for match in matches or [key]:
            groups[match].append(result)
    order = sorted(groups, key=lambda key: (groups[key][0].protocol.name, key))
    return [Section(groups[key]) for key in order]


def _list_absent_fields(result: Result) -> list[str]:
    names = "hardware", "encoder_digest", "training_mode"
    return [name for name in names if not getattr(result.provenance, name)]


def _get_declarations(result: Result) -> Declarations:
    return result.declarations or Declarations()


def _list_values(patient: Patient) -> dict[str, float | None]:
    values = {"score": patient.score, "dice": patient.dice, "shadow": patient.shadow_dice}
    return values | patient.tracks | patient.metrics


def _get_version(result: Result) -> str:
    origin = result.provenance
    if result.trained_on:
        return compute_digest(origin.source_digest, origin.training_digest)
    return origin.source_digest


def _average_replicates(runs: Sequence[Result]) -> Result:
    if len(runs) == 1:
        return runs[0]
    names = ("score", "tracks", "levels", "metrics", "accuracy", "stress", "spectrum", "patients")
    means = {name: _average([getattr(run, name) for run in runs]) for name in names}
    return runs[0].replace(**means)


def _average(values: Sequence[Any]) -> Any:
    """Average the numbers in equally structured values, and take anything else from the first."""
    first, *_ = values = [value for value in values if value is not None] or [None]
    if isinstance(first, Record):
        return first.model_copy(update=_average([dict(value) for value in values]))
    if isinstance(first, dict):
        return {key: _average([value.get(key) for value in values]) for key in first}
    return fmean(values) if isinstance(first, int | float) else first
