import pytest

from osabench.results.sections import group_into_sections
from support.results import create_failure, create_result, create_section


def move_to_gpu(run):
    return run.replace_provenance(
        hardware=run.provenance.hardware.model_copy(update={"gpu": "GPU"})
    )


def test_only_comparable_results_share_section():
    base = create_result("a")
    incomparable = [
        create_result("a", overrides={"train.lr": 1.0}),
        base.replace(split="val"),
        base.replace(data=base.data.model_copy(update={"digest": "0" * 16})),
        base.replace_provenance(benchmark_version=0),
        base.replace_provenance(scoring_digest="0" * 16),
        base.replace(trained_on=base.protocol),
    ]
    sections = group_into_sections([base, move_to_gpu(create_result("b", seed=1)), *incomparable])
    assert sorted(len(section.results) for section in sections) == [1] * 6 + [2]


def test_other_source_is_other_model():
    base = create_result("a")
    section = create_section([base, base.replace_provenance(source_digest="0" * 16)])
    assert set(section.scored) == {"a @000000", f"a @{base.provenance.source_digest[:6]}"}


def test_seed_run_on_two_machines_is_averaged():
    cpu_run, gpu_run = create_result("a", dice=80), move_to_gpu(create_result("a", dice=90))
    section = create_section([cpu_run, gpu_run, cpu_run])
    [merged], expected = section.scored["a"], (cpu_run.score + gpu_run.score) / 2
    assert merged.accuracy.dice == pytest.approx(expected)
    assert section.comparisons["dice"].estimate_score("a").mean == pytest.approx(expected)


@pytest.mark.parametrize(("status", "expected"), [("diverged", {"a": [1]}), ("failed", {})])
def test_only_divergence_outweighs_finished_replicate(status, expected):
    results = [
        create_result("a", 0),
        create_result("a", 1),
        move_to_gpu(create_failure("a", 1, status)),
    ]
    assert create_section(results).missing_seeds == expected


def test_crash_without_hardware_counts_under_time_budget():
    overrides = {"budget.seconds": 9.0}
    results = [create_result("a", seed, overrides=overrides) for seed in range(2)]
    results.append(create_failure("a", 2, overrides=overrides).replace_provenance(hardware=None))
    assert create_section(results).missing_seeds == {"a": [2]}


def test_other_encoder_is_other_section_and_model_without_one_joins_both():
    results = [create_result(name).replace_provenance(encoder_digest=name * 16) for name in "ab"]
    sections = group_into_sections([*results, create_result("trees")])
    assert sorted(sorted(section.scored) for section in sections) == [
        ["a", "trees"],
        ["b", "trees"],
    ]


@pytest.mark.parametrize(
    ("overrides", "expected_sizes"), [({}, [3]), ({"budget.seconds": 9}, [2, 2])]
)
def test_time_budget_ranks_only_one_training_mode_together(overrides, expected_sizes):
    results = [
        create_result(name, overrides=overrides).replace_provenance(training_mode=mode)
        for name, mode in [("a", "CUDA graph"), ("b", "eager"), ("tree", None)]
    ]
    assert [len(section.results) for section in group_into_sections(results)] == expected_sizes
