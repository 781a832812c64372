"""The tables that rank a section's models."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from statistics import fmean

from osabench.report.averages import MODEL_COLUMN, average_records
from osabench.report.document import Column, Row, Table
from osabench.report.verdicts import MARK_NOTE, describe_ranking
from osabench.results.schema import AblationRecord, Result
from osabench.results.sections import Section
from osabench.results.statistics import ScoreComparison

ESTIMATE = "{value:.2f}", " ± {margin:.2f}"
PAIR_SEPARATOR = " − "


def create_tracks_table(section: Section) -> Table:
    """The headline score, where the protocol lists tracks."""
    rows, notes = _rank_models(section, "score", "score", _average_tracks)
    names = [name for name in section.comparisons if rows and f"track_{name}" in rows[0]]
    for name, row in product(names, rows):
        comparison = section.comparisons[name]
        row[f"track_{name}_margin"] = comparison.estimate_score(row["model"]).margin
        if row["model"] in comparison.eligible and len(comparison.eligible) > 1:
            others = (model for model in comparison.eligible if model != row["model"])
            verdicts = [comparison.get_difference(row["model"], model).verdict for model in others]
            row[f"track_{name}_mark"] = " " if "worse" in verdicts else "*"
    if any(f"track_{name}_mark" in row for name in names for row in rows):
        notes.append(MARK_NOTE)
    columns = [MODEL_COLUMN, Column("Score", *ESTIMATE, key="score", metric="score")]
    columns.append(_create_difference_columns(section, "score")[0])
    columns += [
        Column(name, "{value:.1f}", "{mark}", key=f"track_{name}", metric=name) for name in names
    ]
    unit = "100 cos²" if section.first.protocol.is_recall else "Dice"
    return Table(f"Score (mean {unit} of the tracks, 95 % intervals)", columns, rows, notes)


def create_levels_table(section: Section) -> Table:
    """A recall track's score at each of its levels, such as the number of pairs."""

    def average_levels(runs: list[Result]) -> Row:
        return {
            f"{track}_{level}": fmean(run.levels[track][level] for run in runs)
            for track, levels in runs[0].levels.items()
            for level in levels
        }

    rows, _ = _rank_models(section, "score", None, average_levels)
    columns = [
        Column(
            f"{track} {', '.join(levels)}",
            ", ".join(f"{{{track}_{level}:3.0f}}" for level in levels),
        )
        for row in rows[:1]
        for track, levels in section.scored[row["model"]][0].levels.items()
    ]
    return Table("Score by level", [MODEL_COLUMN, *columns], rows)


def create_metrics_table(section: Section) -> Table:
    order = "dice" if section.external else "score"
    rows, _ = _rank_models(section, order, None, _average_metrics)
    names = [name for name in section.comparisons if rows and f"metric_{name}" in rows[0]]
    for name in names:
        for row in rows:
            estimate = section.comparisons[name].estimate_score(row["model"])
            row[f"metric_{name}_margin"] = estimate.margin
    columns = [
        Column(name, "{value:.4g}", " ± {margin:.2g}", key=f"metric_{name}", metric=name)
        for name in names
    ]
    notes = _describe_rankings(section, names)
    return Table("Metrics (clear frames, 95 % intervals)", [MODEL_COLUMN, *columns], rows, notes)


def create_accuracy_table(section: Section) -> Table:
    rows, notes = _rank_models(section, "dice", "dice", _average_accuracy)
    unit = rows[0]["unit"] if rows else ""
    if empty := ", ".join(f"{row['model']} {row['empty']:g}" for row in rows if row["empty"]):
        notes.append(f"Frames with one mask empty, scored as the image diagonal: {empty}.")
    if rows and rows[0]["dice_pooled"] is not None:
        notes.append(
            "Dice is the mean over patients. Pooled Dice, which EchoNet-Dynamic's paper reports, "
            "is that of all frames' pixels together."
        )
    if external := ", ".join(section.external):
        notes.append(f"Scored from supplied masks, with no seeds and so no verdict: {external}.")
    method = f", {rows[0]['ef_method']} EF" if rows and rows[0]["ef_method"] else ""
    columns = [
        MODEL_COLUMN,
        Column("Dice", *ESTIMATE, key="dice", metric="dice"),
        *_create_difference_columns(section, "dice"),
        Column("Pooled Dice", "{dice_pooled:.2f}"),
        Column(f"HD95 ({unit})", "{hd95:.2f}"),
        Column(f"ASSD ({unit})", "{assd:.2f}"),
        Column("EF r", "{ef_corr:.3f}"),
        Column("EF bias ± SD", "{ef_bias:+z.1f}", " ± {ef_sd:.1f}"),
    ]
    return Table(f"Accuracy (clear frames, 95 % intervals{method})", columns, rows, notes)


def create_stress_table(section: Section) -> Table:
    rows, notes = _rank_models(
        section, "shadow", "shadow_dice", lambda runs: average_records(run.stress for run in runs)
    )
    training = section.first.trained_on or section.first.protocol
    if notes and not training.settings.get("train.shadows"):
        notes.insert(0, "Training had no shadows, so these scores are on something never seen.")
    columns = [
        MODEL_COLUMN,
        Column("Shadowed", *ESTIMATE, key="shadow_dice", metric="shadow"),
        *_create_difference_columns(section, "shadow_dice"),
        Column("Shadowed, state reset", "{reset_dice:.2f}"),
        Column("Long clips", "{long_dice:.2f}"),
    ]
    rows = [row for row in rows if (row["shadow_dice"], row["long_dice"]) != (None, None)]
    return Table("Stress tracks (Dice)", columns, rows, notes)


def create_ablation_table(section: Section, ablation: AblationRecord) -> Table:
    has_tracks = any(result.tracks for result in section.results)
    titles = ({"score": "Score"} if has_tracks else {}) | {"dice": "Dice", "shadow": "Shadowed"}
    rows = []
    for added, model, other in ablation.rows:
        row: Row = {"added": added, "pair": model + PAIR_SEPARATOR + other}
        for metric in titles.keys() & section.comparisons.keys():
            row |= _describe_difference(section.comparisons[metric], model, other, metric)
        rows.append(row)
    patterns = "{value:+z.2f}", " ± {margin:.2f}", " {verdict}"
    columns = [Column("Adding", "{added}", text=True), Column("Difference", "{pair}", text=True)]
    columns += [Column(title, *patterns, key=metric) for metric, title in titles.items()]
    count = sum(row.get(f"{key}_verdict") in ("better", "worse") for row in rows for key in titles)
    note = f"Differences that are shown to exceed the noise: {count or 'none'}."
    return Table(f"{ablation.title} (paired differences)", columns, rows, [note])


def create_breakdown_table(section: Section) -> Table:
    """Dice by phase, structure and image quality, and what the accuracy table omits."""
    rows, _ = _rank_models(section, "dice", None, _average_accuracy)
    group_columns: dict[str, Column] = {}
    for row in rows:
        scores = defaultdict(list)
        for run in section.scored[row["model"]]:
            assert run.accuracy
            if len(run.accuracy.dice_by_structure) > 1:
                for structure, dice in run.accuracy.dice_by_structure.items():
                    scores[structure].append(dice)
            for patient in sorted(run.patients.values(), key=lambda patient: patient.quality or ""):
                if patient.quality and patient.dice is not None:
                    scores[f"{patient.quality} quality"].append(patient.dice)
        for group, values in scores.items():
            row[f"group_{group}"] = fmean(values)
            group_columns[group] = Column(group, "{value:.2f}", key=f"group_{group}")
    columns = [
        MODEL_COLUMN,
        Column("Seeds", "{seeds}"),
        Column("ED", "{dice_ed:.2f}"),
        Column("ES", "{dice_es:.2f}"),
        *group_columns.values(),
        Column("IoU", "{iou:.2f}"),
        Column("Pooled HD95", "{hd95_pooled:.2f}"),
        Column("EF MAE", "{ef_mae:.1f}"),
        Column("Temporal error", "{temporal_error:.2f}"),
    ]
    return Table("Dice by group, and further metrics", columns, rows)


def _average_tracks(runs: list[Result]) -> Row:
    tracks = {f"track_{name}": fmean(run.tracks[name] for run in runs) for name in runs[0].tracks}
    return tracks and {"score": fmean(tracks.values())} | tracks


def _average_metrics(runs: list[Result]) -> Row:
    return {f"metric_{name}": fmean(run.metrics[name] for run in runs) for name in runs[0].metrics}


def _average_accuracy(runs: list[Result]) -> Row:
    return average_records(run.accuracy for run in runs)


def _rank_models(
    section: Section, metric: str, key: str | None, average_runs: Callable[[list[Result]], Row]
) -> tuple[list[Row], list[str]]:
    """Return a row per model, best first by `metric`, with its differences under `key`."""
    comparison, rows = section.comparisons.get(metric), []
    for model in comparison.ranking if comparison else section.scored:
        if not (means := average_runs(runs := section.scored[model])):
            continue
        row = {"model": model, "split": section.first.split, "seeds": len(runs)} | means
        if comparison and key:
            row[f"{key}_margin"] = comparison.estimate_score(model).margin
            references = {"leader": comparison.ranking[0]} | {c: c for c in section.controls}
            for label, other in references.items():
                if other != model:
                    row |= _describe_difference(comparison, model, other, f"{key}_vs_{label}")
        rows.append(row)
    has_runs = len(section.external) < len(section.scored)
    return rows, [describe_ranking(section, metric)] if comparison and has_runs else []


def _describe_rankings(section: Section, metrics: list[str]) -> list[str]:
    decidable = (metric for metric in metrics if len(section.comparisons[metric].eligible) > 1)
    return [f"{metric}: {describe_ranking(section, metric)}" for metric in decidable]


def _describe_difference(comparison: ScoreComparison, model: str, other: str, key: str) -> Row:
    mean, margin, verdict = comparison.get_difference(model, other)
    is_eligible = model in comparison.eligible and other in comparison.eligible
    return {key: mean, f"{key}_margin": margin, f"{key}_verdict": verdict if is_eligible else None}


def _create_difference_columns(section: Section, key: str) -> list[Column]:
    return [
        Column(f"vs {label}", "{value:+z.2f}", " {verdict}", key=f"{key}_vs_{label}")
        for label in ("leader", *section.controls)
    ]
