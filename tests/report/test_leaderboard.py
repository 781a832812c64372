import re

import pytest
from markdown_it import MarkdownIt

from osabench import InputError
from osabench.report.leaderboard import Leaderboard
from osabench.report.overview import build_overview
from osabench.report.verdicts import list_verdicts
from osabench.results.sections import group_into_sections
from support.results import create_failure, create_result, create_results, create_section


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


@pytest.mark.slow
def test_leaderboard_is_order_independent_and_atomic(tmp_path):
    results = [*create_results({"a": 90, "b": 91}, 2), create_result("c", split="val")]
    first, second = Leaderboard(tmp_path / "first"), Leaderboard(tmp_path / "second")
    assert len(first.add_results(results)) == len(second.add_results(results[::-1])) == 4
    assert read_files(first.directory) == read_files(second.directory)
    assert first.list_stale_files() == []

    corrupt_file = next(first.directory.glob("results/*/*.json"))
    corrupt_file.write_text("{")
    expected = read_files(first.directory)
    with pytest.raises(InputError, match=corrupt_file.name):
        first.add_results([create_result("d")])
    assert read_files(first.directory) == expected
    corrupt_file.unlink()
    assert first.list_stale_files() == [first.page]


@pytest.mark.parametrize("reader", ["manifest", "camus"])
def test_leaderboard_has_no_patient_ids(tmp_path, reader):
    overrides = {"data.reader": reader}
    results = [create_result(model, seed, overrides=overrides) for model in "ab" for seed in (0, 1)]
    results = [
        r.replace(patients={f"mrn-{id}": p for id, p in r.patients.items()}) for r in results
    ]
    board = Leaderboard(tmp_path)
    board.add_results(
        [*results[1:], create_failure("c", error="KeyError: 'mrn-1'", overrides=overrides)]
    )
    assert not any(b"mrn" in content for content in read_files(tmp_path).values())
    assert "KeyError" in board.page.read_text()
    results[0].save(tmp_path / "results/stored-with-its-ids.json")
    stored = create_section(board.load_results().values())
    assert list_verdicts([stored]) == list_verdicts([create_section(results)])


def test_leaderboard_deletes_only_its_own_figures(tmp_path):
    board = Leaderboard(tmp_path)
    board.add_results([create_result("a")])
    [generated] = tmp_path.glob("figures/*")
    user_files = [generated / "mine.svg", tmp_path / "figures/paper-abcdef/training.svg"]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("<svg/>")
    next(tmp_path.glob("results/*/*.json")).unlink()
    board.add_results([])
    assert set(tmp_path.rglob("*.svg")) == set(user_files)


def test_contents_link_to_each_section(tmp_path):
    board = Leaderboard(tmp_path)
    board.add_results(
        [*map(create_result, ["a", "[b]"]), create_result("a", overrides={"train.lr": 1e-5})]
    )
    html = MarkdownIt("commonmark").render(board.page.read_text())
    headings = re.findall(r"<h2>(\w+) \((\w+)\)</h2>", html)
    links = re.findall(r'<a href="#(.+)">.+</a>: (.+)</li>', html)
    assert [anchor for anchor, _ in links] == [f"{name}-{key}" for name, key in headings]
    assert sorted(models for _, models in links) == ["[b], a", "a"]


def test_foreign_readme_is_not_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    with pytest.raises(InputError, match="not a generated leaderboard"):
        Leaderboard(tmp_path).add_results([])
    assert (tmp_path / "README.md").read_text() == "Mine"


def test_overview_has_a_row_per_model_and_a_column_per_current_section():
    def create_exam_results(means, steps):
        results = [
            create_result(model, seed, mean, {"budget.steps": steps})
            for model, mean in means.items()
            for seed in range(2)
        ]
        return [result.replace(tracks={"drift": result.score}) for result in results]

    large = create_exam_results({"a": 70, "b": 90, "c": 80}, 1)
    small = create_exam_results({"a": 60, "d": 50}, 2)
    old = [r.replace_provenance(benchmark_version=2) for r in create_exam_results({"e": 99}, 1)]
    [chapter] = build_overview(group_into_sections([*small, *old, *large, create_result("f")]))
    [table] = chapter.tables
    columns, cells = table.format_cells()
    scores = [
        [cell if cell == "–" else round(float(cell[:5])) for cell in row[1:3]] for row in cells
    ]
    assert [row[0] for row in cells] == ["b", "c", "a", "d"]
    assert scores == [[90, "–"], [80, "–"], [70, 60], ["–", 50]]
    assert columns[3].get_value(table.rows[0]) == pytest.approx(large[0].speed.stream_fps)
    assert build_overview(group_into_sections(old)) == []
    untimed = [result.replace(speed=None) for result in large]
    [chapter] = build_overview(group_into_sections([*small, *untimed]))
    [table] = chapter.tables
    assert [row["model"] for row in table.rows if "stream_fps" in row] == ["a", "d"]
