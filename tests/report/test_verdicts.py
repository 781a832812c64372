import re

import pytest

from osabench.report.verdicts import describe_ranking, list_verdicts
from osabench.utils.hashing import compute_digest
from support.results import create_failure, create_result, create_results, create_section


def describe_results(results):
    return describe_ranking(create_section(results), "dice")


@pytest.mark.parametrize(
    ("means", "seed_count", "expected"),
    [
        (
            {"a": 92, "b": 90, "framewise": 90},
            3,
            "The winner is a, by more than the noise; a beats framewise.",
        ),
        ({"a": 92.01, "b": 92, "framewise": 85}, 3, "are tied; "),
        ({"a": 97, "b": 50}, 1, "training noise is not covered and no winner is declared"),
    ],
)
def test_sentence_states_verdict(means, seed_count, expected):
    assert expected in describe_results(create_results(means, seed_count))


@pytest.mark.parametrize("dice", [80, 95])
@pytest.mark.parametrize(("second", "expected"), [(88, "a beats the rest"), (91.9, "are tied")])
def test_model_with_one_seed_does_not_block_other_verdicts(dice, second, expected):
    results = create_results({"a": 92, "b": second, "framewise": 85})
    assert re.fullmatch(
        f"No winner: there are too few seeds or patients to rank new; .*{expected}; "
        ". and . beat framewise.",
        describe_results([*results, create_result("new", dice=dice)]),
    )


@pytest.mark.parametrize(("is_shared", "expected"), [(True, "better"), (False, "undecided")])
def test_runs_are_paired_only_if_initial_weights_match(is_shared, expected):
    results = []
    for model, dice in {"a": 89, "b": 88, "c": 88}.items():
        for seed in range(3):
            result = create_result(model, seed, dice + 2 * seed)
            update = {"init_digest": compute_digest(seed, is_shared or model)}
            results.append(result.replace(train=result.train.model_copy(update=update)))
    assert create_section(results).comparisons["dice"].get_difference("a", "b").verdict == expected


@pytest.mark.parametrize("is_submitted", [False, True])
def test_model_without_all_seeds_cannot_win(is_submitted):
    results = create_results({"survivor": 97, "b": 90, "c": 85})
    results[1:2] = [create_failure("survivor", 1, "diverged")] * is_submitted
    expected = "No winner: survivor has no finished run for seed 1; b beats the rest."
    assert describe_results(results) == expected
    rows = [row for row in list_verdicts([create_section(results)]) if row["metric"] == "score"]
    assert [(row["model"], row["other_model"], row["verdict"]) for row in rows] == [
        ("b", "c", "better"),
        ("b", "survivor", "undecided"),
        ("c", "survivor", "undecided"),
    ]


def test_wide_interval_is_not_called_tie():
    noisy = [create_result("a", seed, dice) for seed, dice in enumerate([85, 90, 96])]
    assert (
        describe_results(noisy + create_results({"b": 90}))
        == "No winner: a against b is undecided."
    )
