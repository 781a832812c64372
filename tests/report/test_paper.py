import re
import subprocess

import pytest

from osabench import InputError
from osabench.config import load_protocol
from osabench.report.paper import Selection, build_paper, parse_display_names
from osabench.report.renderers import render_latex
from osabench.results.sections import group_into_sections
from osabench.results.storage import find_results
from support import tiny
from support.browser import require_program
from support.exam_runs import create_exam_result, create_recall_result
from support.results import create_failure, create_results

MEANS = {"a": 92, "b": 92, "c": 88, "d": 84}
DOCUMENT = r"""\documentclass[twocolumn]{article}\usepackage{%s}
\begin{document}Table~\ref{tab:phantom-score}. \input{tables}\end{document}"""


def render_paper(results, **selection):
    return render_latex(build_paper(group_into_sections(results), Selection(**selection)))


def list_bold_rows(text):
    return re.findall(r"^(\w+) & \\textbf", text, re.MULTILINE)


def compile_latex(directory, tables, packages):
    (directory / "tables.tex").write_text(tables)
    (directory / "paper.tex").write_text(DOCUMENT % packages)
    command = [require_program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper"]
    for _ in range(2):
        process = subprocess.run(command, cwd=directory, capture_output=True, errors="replace")
        assert process.returncode == 0, process.stdout
    return process.stdout


def test_bold_marks_best_and_all_that_are_not_worse():
    results = create_results(MEANS)
    assert sorted(list_bold_rows(render_paper(results, tables=["accuracy"]))) == ["a", "b"]
    assert list_bold_rows(render_paper(results, tables=["accuracy"], models=["d", "c"])) == ["c"]
    one_seed = render_paper(create_results(MEANS, seed_count=1))
    assert "textbf" not in one_seed and "One seed, so no test." in one_seed


def test_selection_orders_rows_and_columns_and_renames_models():
    selection = {"models": ["d", "a"], "columns": ["stream-fps", "assd", "dice"]}
    text = render_paper(create_results(MEANS), **selection, display_names={"a": "Ours & co"})
    assert re.findall(r"\\label\{(.*)\}", text) == ["tab:phantom-accuracy", "tab:phantom-speed"]
    assert re.findall(r"^Model & (.*) \\\\", text, re.M) == ["ASSD (mm) & Dice", "Stream fps"]
    assert re.findall(r"^(d|Ours \\& co|[abc]) & ", text, re.M) == ["d", r"Ours \& co"] * 2
    assert "Means over 3 seeds." in text and "winner" not in text


def test_ablation_rows_follow_selection():
    results = create_results({"delta": 88, "osa-no-osu": 88, "osa-no-apfe": 91, "osa": 91})
    selection = {"models": ["osa", "delta"], "display_names": {"osa": "OSA"}}
    text = render_paper(results, tables=["ablation"], **selection)
    assert re.findall(r"^\w.* & (.* \$-\$ \w+) &", text, re.M) == ["OSA $-$ delta"]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"tables": ["sped"]}, "Did you mean speed"),
        ({"models": ["e"]}, "Choose from: a, b, c, d"),
        ({"tables": ["speed"], "columns": ["dice"]}, "Unknown column 'dice'"),
    ],
)
def test_unknown_selection_is_refused(selection, message):
    with pytest.raises(InputError, match=message):
        render_paper(create_results(MEANS), **selection)


def test_display_names_may_contain_equals_signs():
    sections = group_into_sections(create_results({"a": 90, "a:n=3": 90}, 1))
    names = parse_display_names(["a=n=6", "a:n=3=n=3"], sections)
    assert names == {"a": "n=6", "a:n=3": "n=3"}
    with pytest.raises(InputError, match="Unknown model 'b'"):
        parse_display_names(["b=B"], sections)


@pytest.mark.slow
def test_tables_compile_and_fit_two_column_page(tmp_path):
    protocol = load_protocol("phantom")
    names = [rf"\input{{x}} 50%_$#&^~<|> γΔ é ß 心 {'long' * 9}", "[a]", *map(str, range(18))]
    results = [create_exam_result(protocol, n, seed, 80) for n in names for seed in (0, 1)]
    results += [create_failure("crashing"), *find_results([tiny.ROOT / "tests/fixtures/released"])]
    sections = group_into_sections([*results, create_recall_result("a", 0, 50)])
    tables = render_latex(build_paper(sections, Selection()))
    tables += render_paper(results[:40], tables=["score"], columns=["score"], models=["[a]", "1"])
    log = compile_latex(tmp_path, tables, "booktabs,graphicx")
    assert r"\begin{table}" in tables and r"\begin{table*}" in tables
    assert not re.search("Overfull|too large|undefined|multiply defined", log), log


@pytest.mark.slow
def test_tables_compile_with_booktabs_alone(tmp_path):
    assert "Output written" in compile_latex(
        tmp_path, render_paper(create_results(MEANS)), "booktabs"
    )
