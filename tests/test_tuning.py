import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import osabench
from osabench.cli import app


@pytest.fixture
def tune_with_scores(monkeypatch):
    """Tune with a table of each trial's scores by seed in place of the runs."""

    def tune(scores, *arguments):
        def run(specs, protocol, *, split, **options):
            assert (split, specs) == ("val", list(scores))
            results = [SimpleNamespace(model=m, score=s) for m in specs for s in scores[m]]
            return SimpleNamespace(results=results)

        monkeypatch.setattr("osabench.api.run", run)
        return osabench.tune(*arguments)

    return tune


@pytest.mark.parametrize(
    ("scores", "expected_best", "expected_edges"),
    [
        ([[1], [3], [2]], "osa", []),
        ([[1], [2], [3]], "osa:lr_scale=5", ["lr_scale"]),
        ([[2], [2], [2]], "osa", []),
        ([[3, 3], [1, 4], [9, None]], "osa:lr_scale=0.2", ["lr_scale"]),
        ([[None], [None], [None]], None, []),
    ],
)
def test_best_string_and_edges(tune_with_scores, caplog, scores, expected_best, expected_edges):
    table = dict(zip(["osa:lr_scale=0.2", "osa", "osa:lr_scale=5"], scores, strict=True))
    [row] = tune_with_scores(table, "osa", {"lr_scale": [0.2, 1, 5]}).rows
    assert (row["best"], row["edges"]) == (expected_best, expected_edges)
    assert ("edge" in caplog.text) == bool(expected_edges)


def test_grid_is_a_product_and_only_numbers_have_edges(tune_with_scores):
    scores = {"osa": [1], "osa:rule=summed": [2], "osa:gamma=2": [3]}
    scores["osa:gamma=2:rule=summed"] = [4]
    tuning = tune_with_scores(scores, "osa", {"gamma": [1, 2], "rule": ["exact", "summed"]})
    assert (tuning.best, tuning.rows[0]["edges"]) == ({"osa": "osa:gamma=2:rule=summed"}, ["gamma"])


@pytest.mark.parametrize(
    ("models", "grid", "message"),
    [
        ("osa,baseline", "gamma=1,2", "Unknown option of baseline"),
        ("osa:gamma=3", "gamma=1,2", "gamma"),
        ("osa", "gamma=1", "2 to 1000 points"),
        ("osa", "gamma", "OPTION=A,B"),
    ],
)
def test_invalid_grid_is_refused(models, grid, message):
    error = CliRunner().invoke(app, ["tune", "--models", models, "--grid", grid]).exception
    assert isinstance(error, osabench.InputError) and message in str(error)


@pytest.mark.slow
def test_command_scores_validation_data_and_reuses_runs(tmp_path, no_report):
    arguments = ["tune", "--models", "baseline", "--protocol", "recall", "--out", str(tmp_path)]
    arguments += ["--set", "tracks=[capacity]", "--grid", "key_dim=16,128"]
    [row] = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert row["best"] == "baseline:key_dim=128"
    files = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*/result.json")}
    assert [json.loads(path.read_text())["split"] for path in files] == ["val", "val"]
    assert f"{row['score']:.2f}" in CliRunner().invoke(app, arguments).stdout
    assert files == {path: path.stat().st_mtime_ns for path in files}
