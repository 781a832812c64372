"""Intervals and tests whose sampling units are seeds and patients, never frames.

docs/metrics.md gives the formulas and their measured error rates.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

ALPHA = 0.05
TIE_MARGIN = 0.5
"""A difference is a tie if it is not significant and its interval lies within ±TIE_MARGIN."""
type Verdict = Literal["better", "worse", "tie", "undecided"]


class Estimate(NamedTuple):
    mean: float
    margin: float | None
    """Half the width of the 95 % interval."""
    p: float
    """Two-sided, against a true mean of zero, before any correction."""


class Difference(NamedTuple):
    mean: float
    margin: float | None
    verdict: Verdict


class Variance(NamedTuple):
    value: float
    df: float

    def scale(self, factor: float) -> "Variance":
        return Variance(factor * self.value, self.df)


class ScoreComparison:
    """Compares models whose scores are [seeds, patients], on the same patients.

    Row i is seed i, except in `incomplete` models, which lack a seed and get no verdict.
    `initializations` identifies each row's initial weights. Runs that share them are paired.
    """

    significant_pairs: set[tuple[str, str]]

    def __init__(
        self,
        scores: Mapping[str, np.ndarray],
        initializations: Mapping[str, Sequence[Hashable]],
        incomplete: Collection[str] = (),
        *,
        higher_is_better: bool = True,
        tie_margin: float = TIE_MARGIN,
    ) -> None:
        self._direction, self._tie_margin = 1 if higher_is_better else -1, tie_margin
        self.scores, self.incomplete = scores, incomplete
        self._initializations = initializations
        self._decompose = cache(self._decompose_variance)
        # A verdict needs two seeds and two patients, to estimate both kinds of variance.
        eligible = {name for name, table in scores.items() if min(table.shape) > 1} - {*incomplete}
        best_first = sorted(scores, key=lambda name: (-self._direction * scores[name].mean(), name))
        self.ranking = sorted(best_first, key=lambda n: (n not in eligible, n in incomplete))
        self.eligible = self.ranking[: len(eligible)]
        # The leader is chosen after the fact, so every eligible pair belongs to Holm's family.
        self.estimates = {pair: self._compare(*pair) for pair in combinations(self.eligible, 2)}
        correct_jointly([self])

    def estimate_score(self, model: str) -> Estimate:
        table = self.scores[model]
        pooled = self._decompose(len(table))[0] if model in self.eligible else None
        return _estimate_mean(table, pooled)

    def get_difference(self, model: str, other: str) -> Difference:
        """Return the score of `model` minus that of `other`, and the verdict on `model`."""
        sign = 1 if (model, other) in self.estimates else -1
        pair = (model, other) if sign > 0 else (other, model)
        if pair not in self.estimates:
            by_patient = self.scores[model].mean(0) - self.scores[other].mean(0)
            return Difference(*_estimate_mean(by_patient[None], None)[:2], "undecided")
        mean, margin, _ = self.estimates[pair]
        assert margin is not None
        if pair in self.significant_pairs:
            is_better = self._direction * sign * mean > 0
            return Difference(sign * mean, margin, "better" if is_better else "worse")
        is_tie = abs(mean) + margin <= self._tie_margin
        return Difference(sign * mean, margin, "tie" if is_tie else "undecided")

    def _compare(self, model: str, other: str) -> Estimate:
        """Compare on the seeds that both models have."""
        seed_count = min(len(self.scores[model]), len(self.scores[other]))
        total, unshared = self._decompose(seed_count)
        first, second = (tuple(self._initializations[name][:seed_count]) for name in (model, other))
        pooled = unshared[first] if first == second else total
        differences = self.scores[model][:seed_count] - self.scores[other][:seed_count]
        return _estimate_mean(differences, pooled.scale(2))

    def _decompose_variance(self, seed_count: int) -> tuple[Variance, dict[Hashable, Variance]]:
        """Pool the variance between the first `seed_count` seeds over the models that have them.

        Returns the total, and for each group of paired models the part that they do not share.
        """
        groups = defaultdict(list)
        for model in self.eligible:
            if len(means := self.scores[model].mean(1)) >= seed_count:
                groups[tuple(self._initializations[model][:seed_count])].append(means[:seed_count])
        parts, unshared = [], dict[Hashable, Variance]()
        for key, group in groups.items():
            table = np.array(group)
            unshared[key] = _compute_residual_variance(table)
            shared = Variance(len(table) * table.mean(0).var(ddof=1), seed_count - 1)
            parts += [shared, unshared[key]]
        total_df = sum(part.df for part in parts)
        return _add_variances([part.scale(part.df / total_df) for part in parts]), unshared


def correct_jointly(comparisons: Sequence[ScoreComparison]) -> None:
    """Set the significant pairs of `comparisons`, with Holm's correction over all of them."""
    tests = [(e.p, c, pair) for c in comparisons for pair, e in c.estimates.items()]
    for comparison in comparisons:
        comparison.significant_pairs = set()
    for rank, (p, comparison, pair) in enumerate(sorted(tests, key=lambda test: test[0])):
        if p * (len(tests) - rank) > ALPHA:
            break
        comparison.significant_pairs.add(pair)


def _compute_residual_variance(table: np.ndarray) -> Variance:
    """The mean square that a two-way analysis of variance leaves after rows and columns."""
    df = (table.shape[0] - 1) * (table.shape[1] - 1)
    centred = table - table.mean(0)
    return Variance(((centred - centred.mean(1, keepdims=True)) ** 2).sum() / max(df, 1), df)


def _add_variances(parts: Sequence[Variance]) -> Variance:
    """Sum with Satterthwaite's degrees of freedom."""
    total = sum(part.value for part in parts)
    denominator = sum(part.value**2 / part.df for part in parts if part.df)
    return Variance(total, total**2 / denominator if denominator else sum(p.df for p in parts))


def _estimate_mean(table: np.ndarray, pooled: Variance | None) -> Estimate:
    """Estimate the mean of [seeds, patients]. Without `pooled`, only the patients are random."""
    mean, (seed_count, patient_count) = float(table.mean()), table.shape
    if patient_count < 2:
        return Estimate(mean, None, 1)
    from_patients = Variance(table.mean(0).var(ddof=1) / patient_count, patient_count - 1)
    variance, df = from_patients
    if pooled:
        # The pooled variance alone is too small for a noisy model, and its own too uncertain.
        between_seeds = max(pooled.value, table.mean(1).var(ddof=1))
        # Both variances contain the residual, which must count once.
        residual = _compute_residual_variance(table).value / patient_count
        variance += max(between_seeds - residual, 0) / seed_count
        # At its upper confidence bound, or a low estimate would also raise the degrees of freedom.
        upper_bound = between_seeds * pooled.df / chdtri(pooled.df, 1 - ALPHA)
        df = _add_variances([from_patients, Variance(upper_bound / seed_count, pooled.df)]).df
    if variance < 1e-18:
        return Estimate(mean, 0, float(abs(mean) < 1e-9))
    error = np.sqrt(variance)
    margin, p = stdtrit(df, 1 - ALPHA / 2) * error, 2 * stdtr(df, -abs(mean) / error)
    return Estimate(mean, float(margin), float(p))
