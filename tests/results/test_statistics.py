import runpy

import numpy as np
import pytest
from scipy.stats import ttest_rel

from osabench.results.statistics import ScoreComparison, correct_jointly
from support import tiny

simulation = runpy.run_path(str(tiny.ROOT / "benchmarks/verdicts.py"))


def compare_paired(scores, incomplete=()):
    initializations = {model: range(len(table)) for model, table in scores.items()}
    return ScoreComparison(scores, initializations, incomplete)


def get_interval(estimate):
    return estimate.mean - estimate.margin, estimate.mean + estimate.margin


def draw_scores(means, seed_count=3, sd=0.1):
    rng = np.random.default_rng(0)
    return {model: rng.normal(mean, sd, (seed_count, 40)) for model, mean in means.items()}


@pytest.mark.parametrize("seed_counts", [[3, 3], [3, 3, 3], [2, 5, 5]], ids=str)
@pytest.mark.parametrize(
    "options", [{"noise_factor": 3}, {"shared_sd": 2}, {"shared_sd": 2, "paired": False}], ids=str
)
def test_false_winner_rate_is_controlled(seed_counts, options):
    assert simulation["measure_false_winner_rate"](seed_counts, 600, **options) <= 7


@pytest.mark.parametrize("seed_counts", [[3, 3, 3], [4, 3, 3], [3, 3, 3, 1, 1, 1, 1]], ids=str)
def test_power_survives_shared_noise_and_unequal_seed_counts(seed_counts):
    assert simulation["measure_power"](seed_counts, 300, shared_sd=2) >= 75


def test_model_interval_covers_true_mean_under_shared_seed_noise():
    comparisons = simulation["simulate_comparisons"]([3] * 3, 400, shared_sd=8)
    estimates = [comparison.estimate_score("0") for comparison in comparisons]
    assert np.mean([abs(estimate.mean - 90) < estimate.margin for estimate in estimates]) >= 0.93


@pytest.mark.parametrize("constant_axis", [0, 1], ids=["over patients", "over seeds"])
def test_one_source_of_noise_gives_paired_t_test(constant_axis):
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    scores = {"a": np.stack([first] * 4, constant_axis), "b": np.stack([second] * 4, constant_axis)}
    difference = compare_paired(scores).get_difference("a", "b")
    assert get_interval(difference) == pytest.approx(ttest_rel(first, second).confidence_interval())


def test_residual_variance_is_counted_once():
    rng = np.random.default_rng(0)
    scores = {model: rng.normal(size=(200, 200)) for model in "ab"}
    # The mean of 200 x 200 independent differences, each of variance 2.
    expected_margin = 1.96 * np.sqrt(2) / 200
    margin = compare_paired(scores).get_difference("a", "b").margin
    assert margin == pytest.approx(expected_margin, rel=0.15)


def test_ineligible_models_and_extra_seeds_change_no_other_difference():
    scores = draw_scores({"a": 90.2, "b": 90, "c": 90})
    expected = compare_paired(scores).get_difference("a", "b")
    scores["a"] = np.vstack([scores["a"], np.full(40, 95)])
    scores |= draw_scores({"one seed": 99}, 1) | draw_scores({"survivor": 99}, sd=9)
    comparison = compare_paired(scores, incomplete=["survivor"])
    assert comparison.get_difference("a", "b") == expected
    assert comparison.ranking[-2:] == ["one seed", "survivor"]
    assert {comparison.get_difference(m, "b").verdict for m in ("one seed", "survivor")} == {
        "undecided"
    }


@pytest.mark.parametrize(
    ("lead", "sd", "expected"),
    [(0, 0.1, "tie"), (0, 9, "undecided"), (0.3, 0.1, "better"), (-5, 1, "worse")],
)
def test_tie_needs_narrow_interval(lead, sd, expected):
    comparison = compare_paired(draw_scores({"a": 90 + lead, "b": 90}, 5, sd))
    forward, backward = comparison.get_difference("a", "b"), comparison.get_difference("b", "a")
    assert (forward.verdict, forward.mean) == (expected, -backward.mean)


def test_joint_correction_counts_all_tracks():
    # The paired t test gives p = 0.023, which is significant alone but not among five tests.
    differences = np.tile(np.arange(9.0) - 1.44, (2, 1))
    assert 0.01 < ttest_rel(differences[0], np.zeros(9)).pvalue < 0.05
    tracks = [
        compare_paired({"a": d, "b": 0 * d}) for d in [differences] + [differences - 2.56] * 4
    ]
    assert tracks[0].get_difference("a", "b").verdict == "better"
    correct_jointly(tracks)
    assert tracks[0].get_difference("a", "b").verdict == "undecided"
