import csv
import io
import re
import shlex

import pytest
from markdown_it import MarkdownIt

from osabench.config import get_settings, load_protocol, parse_assignments
from osabench.report.builder import build_tables
from osabench.report.reproduction import format_command
from osabench.results.schema import AblationRecord, Declarations
from osabench.results.storage import load_result
from support.results import (
    FIXTURES,
    create_failure,
    create_result,
    create_results,
    create_section,
    render_results,
)


def find_table(results, title):
    return next(
        (t for t in build_tables(create_section(results)) if t.title.startswith(title)), None
    )


def render_html(results):
    return MarkdownIt("commonmark").enable("table").render(render_results(results, "markdown"))


@pytest.mark.parametrize("shadows", [False, True])
def test_stress_table_states_whether_training_had_shadows(shadows):
    table = find_table([create_result("a", overrides={"train.shadows": shadows})], "Stress")
    assert any("had no shadows" in note for note in table.notes) != shadows


@pytest.mark.parametrize("options", ["", ":lr_scale=5"])
def test_ablation_table_needs_all_of_its_models_with_equal_options(options):
    means = {"delta": 88, "osa-no-osu": 88, "osa-no-apfe": 91, "osa": 91}
    means = {model + options: mean for model, mean in means.items()}
    rows = find_table(create_results(means), "Ablation of OSA").rows
    assert [row["dice_verdict"] for row in rows] == ["tie", "tie", "better", "better", "better"]
    means["osa:lr_scale=2"] = means.pop("osa" + options)
    assert not find_table(create_results(means), "Ablation")


def test_declared_control_and_ablation_appear_under_any_name():
    ablation = AblationRecord(title="Mine", rows=(("a gate", "a", "{no.gate!}"),))
    results = [
        result.replace(
            declarations=Declarations(is_control=result.model != "a", ablations=[ablation])
        )
        for result in create_results({"a": 92, "{no.gate!}": 88})
    ]
    columns, cells = find_table(results, "Accuracy").format_cells()
    assert re.fullmatch(
        r"\+[34]\.\d\d better", cells[0][[c.title for c in columns].index("vs {no.gate!}")]
    )
    assert find_table(results, "Mine").rows[0]["dice"] == pytest.approx(4, abs=0.3)


def test_command_reproduces_settings():
    result = create_result("a", overrides={"train.lr": 1e-5, "budget.steps": 7, "tracks": ["long"]})
    words = shlex.split(format_command(create_section([result])))
    assignments = [words[index + 1] for index, word in enumerate(words) if word == "--set"]
    protocol = load_protocol(words[words.index("--protocol") + 1], parse_assignments(assignments))
    assert get_settings(protocol) == result.protocol.settings
    assert "train.lr is 1e-05, not 0.002" in render_results([result], "markdown")


def test_earlier_benchmark_version_has_no_command():
    page = render_results([load_result(FIXTURES / "result-format-1.json")], "markdown")
    assert "benchmark version 1. This osabench runs version" in page
    assert "osabench run " not in page


def test_section_lists_each_environment_once():
    old = load_result(FIXTURES / "result-format-1.json")
    results = [old, old.replace(seed=8), old.replace_provenance(versions={"torch": "2.16.0"})]
    machine = "AMD EPYC (family 26, model 2), 1 thread"
    expected = f"Run with torch 2.14.1 on {machine}; torch 2.16.0 on {machine}."
    assert expected in render_results(results, "markdown")


def test_reports_escape_model_names():
    name = "=a|<b>_c_$d\\"
    results = [create_result(name), create_failure("failing", error="x\n# y")]
    assert ">=a|&lt;b&gt;_c_$d\\</td>" in render_html(results)
    assert ">x # y</td>" in render_html(results)
    expected = r"=a\textbar{}\textless{}b\textgreater{}\_c\_\$d\textbackslash{} &"
    assert expected in render_results(results, "latex")
    rows = list(csv.DictReader(io.StringIO(render_results(results, "csv"))))
    assert (rows[0]["model"], float(rows[0]["dice"])) == ("'" + name, results[0].accuracy.dice)


@pytest.mark.parametrize("training_digests", [["0" * 16, "1" * 16], [None, None]])
def test_csv_keeps_two_evaluations_of_one_model(training_digests):
    trained_on = create_result("a").protocol
    evaluations = [
        create_result("a", dice=dice, trained_on=trained_on).replace_provenance(
            training_digest=digest
        )
        for dice, digest in zip((70, 90), training_digests, strict=True)
    ]
    rows = list(csv.DictReader(io.StringIO(render_results(evaluations, "csv"))))
    assert sorted(round(float(row["dice"]), -1) for row in rows) == [70, 90]
    assert len({row["model"] for row in rows}) == 2


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_validation_scores_are_labelled(format):
    assert "validation split" in render_results([create_result("a", split="val")], format)
    assert "validation" not in render_results([create_result("a")], format)
    assert "validation split" in find_table([create_result("a", split="val")], "Accuracy").title
