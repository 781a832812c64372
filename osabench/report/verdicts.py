"""A section's verdicts, as sentences, bold type, grids and rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from osabench.report.document import Column, Row, Table, VerdictGrid
from osabench.results.sections import Section

MAX_LISTED_SEEDS = 10
ONE_SEED_NOTE = (
    "With one seed, training noise is not covered and no winner is declared: train with --seeds 3."
)
MARK_NOTE = "* No other model is significantly better on this track."
BOLD_NOTE = "Bold: the best, and all that are not significantly worse."
METRIC_TITLES = {"score": "Score", "dice": "Dice, clear frames", "shadow": "Dice, shadowed frames"}


def join_names(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def describe_ranking(section: Section, metric: str, *, with_controls: bool = True) -> str:
    comparison, missing_seeds = section.comparisons[metric], section.missing_seeds
    if not missing_seeds and all(len(scores) < 2 for scores in comparison.scores.values()):
        return ONE_SEED_NOTE
    if not missing_seeds and len(comparison.ranking) == 1:
        return "There is one model, so there is nothing to compare."
    eligible = comparison.eligible

    def select_models(verdict: str, other: str) -> list[str]:
        others = (model for model in eligible if model != other)
        return [model for model in others if comparison.get_difference(model, other)[2] == verdict]

    reasons = [
        f"{model} has no finished run for seed {', '.join(map(str, seeds[:MAX_LISTED_SEEDS]))}"
        for model, seeds in missing_seeds.items()
    ]
    if unranked := [
        name for name in comparison.ranking[len(eligible) :] if name not in missing_seeds
    ]:
        reasons.append(f"there are too few seeds or patients to rank {join_names(unranked)}")
    winner = next(
        (name for name in eligible if len(select_models("worse", name)) == len(eligible) - 1), None
    )
    if eligible and not winner:
        leader = eligible[0]
        if tied := select_models("tie", leader):
            reasons.append(f"{join_names([leader, *tied])} are tied")
        if undecided := select_models("undecided", leader):
            reasons.append(f"{leader} against {join_names(undecided)} is undecided")
        if better := select_models("better", leader):
            reasons.append(f"{leader} loses to {join_names(better)} on the seeds that they share")
    elif reasons and len(eligible) > 1:
        reasons.append(f"{winner} beats the rest")
    if reasons:
        clauses = [f"No winner: {'; '.join(reasons)}"]
    else:
        clauses = [f"The winner is {winner}, by more than the noise"]
    for control in (model for model in section.controls if with_controls and model in eligible[1:]):
        better = select_models("better", control)
        subject = join_names(better) if better else "no model"
        clauses.append(f"{subject} beat{'s' * (len(better) < 2)} {control}")
    return "; ".join(clauses) + "."


def summarize_section(section: Section) -> str:
    if section.external and len(section.external) == len(section.scored):
        return "These scores are of supplied masks, which have no seeds and so get no verdict."
    if not (comparison := section.comparisons.get("score")):
        return "No run has a score."
    mean, margin, _ = comparison.estimate_score(leader := comparison.ranking[0])
    interval = "" if margin is None else f" ± {margin:.2f}"
    verdict = describe_ranking(section, "score", with_controls=False)
    return f"{verdict} The leader, {leader}, scores {mean:.2f}{interval}."


def emphasize_best(table: Table, section: Section) -> Table:
    """Set in bold each tested column's best row and those not worse, in place of any marks."""
    columns = [
        Column(c.title, "{value:.1f}", " ± {margin:.1f}", key=c.key, metric=c.metric)
        if "{mark}" in c.patterns
        else c
        for c in table.columns
    ]
    cells = set()
    for column in (column for column in columns if column.metric in section.comparisons):
        comparison = section.comparisons[column.metric]
        indices = {row["model"]: index for index, row in enumerate(table.rows)}
        if len(models := [model for model in comparison.eligible if model in indices]) > 1:
            verdicts = {m: comparison.get_difference(m, models[0]).verdict for m in models}
            cells |= {(indices[m], column) for m in models if verdicts[m] != "worse"}
    notes = [note for note in table.notes if note != MARK_NOTE] + [BOLD_NOTE] * bool(cells)
    return replace(table, columns=columns, notes=notes, bold_cells=frozenset(cells))


def create_verdict_grids(section: Section) -> list[VerdictGrid]:
    grids = []
    for metric, comparison in section.comparisons.items():
        if len(models := comparison.ranking) > 1:
            differences = [
                [
                    None if other == model else comparison.get_difference(model, other)
                    for other in models
                ]
                for model in models
            ]
            is_percent = not any(metric in result.metrics for result in section.results)
            title, pattern = (
                METRIC_TITLES.get(metric, metric),
                "{:+z.1f}" if is_percent else "{:+z.2g}",
            )
            grids.append(VerdictGrid(title, models, differences, pattern))
    return grids


def list_verdicts(sections: Sequence[Section]) -> list[Row]:
    """Return a row for each section, metric and pair of models."""
    name_counts, rows = Counter(section.first.protocol.name for section in sections), []
    for section in sections:
        name = section.first.protocol.name
        for metric, comparison in section.comparisons.items():
            for model, other in combinations(comparison.ranking, 2):
                difference, margin, verdict = comparison.get_difference(model, other)
                rows.append(
                    {"protocol": name if name_counts[name] == 1 else section.title}
                    | {"metric": metric, "model": model, "other_model": other}
                    | {"difference": difference, "margin": margin, "verdict": verdict}
                )
    return rows
