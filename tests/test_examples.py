import json

import numpy as np
import pytest

import osabench
from osabench.data.readers.phantom import simulate_clip
from osabench.report.verdicts import list_verdicts
from osabench.results.schema import Declarations, MetricRecord
from support import tiny
from support.results import create_results, create_section

BLACKOUT = tiny.ROOT / "examples/blackout.py"


def test_tutorial_shows_current_example():
    assert (tiny.ROOT / "examples/momentum.py").read_text() in (
        tiny.ROOT / "docs/tutorial.md"
    ).read_text()


@pytest.mark.slow
def test_plugin_adds_reader_track_and_metric(tmp_path):
    for index, split in enumerate(["train", "val", "test", "test"]):
        clip = simulate_clip(0, str(index), "4CH")
        (tmp_path / split).mkdir(exist_ok=True)
        np.savez(
            tmp_path / split / f"p{index}", frames=clip.frames, masks=list(clip.masks.values())
        )
    plugin = tmp_path / "plugin.py"
    plugin.write_text(BLACKOUT.read_text())
    overrides = {"data.reader": "npz", "tracks": ["blackout"], "metrics": ["area-error"]}
    comparison = tiny.run_models(
        "baseline,framewise", tmp_path, overrides, data=tmp_path, plugins=plugin
    )

    run = comparison.runs[0]
    stored = json.loads((run.path / "result.json").read_text())
    assert list(stored["patients"]) == ["p2", "p3"]
    assert stored["score"] == stored["tracks"]["blackout"]
    assert stored["metrics"]["area-error"] == pytest.approx(run.cases["area-error"].mean())
    assert comparison.tracks.filter(model="baseline")["track_blackout"].item() == stored["score"]
    assert {"blackout", "area-error"} < set(comparison.verdicts["metric"])
    report = comparison.report.read_text()
    assert all(text in report for text in ("| blackout |", "| area-error |", "--plugin plugin.py"))

    # Editing a metric scores the same weights again, and the weights load without the plugin.
    plugin.write_text(BLACKOUT.read_text().replace("100 * abs", "200 * abs"))
    [edited] = tiny.run_models("baseline", tmp_path, overrides, data=tmp_path, plugins=plugin).runs
    assert (edited.path != run.path, edited.result.train.seconds) == (
        True,
        run.result.train.seconds,
    )
    assert edited.result.metrics["area-error"] == pytest.approx(2 * stored["metrics"]["area-error"])
    assert osabench.load(edited.path).segment(clip.frames).shape == clip.frames.shape


def test_verdict_on_metric_follows_its_direction():
    declarations = Declarations(
        metrics={"error": MetricRecord(higher_is_better=False, tie_margin=0)}
    )
    results = [
        result.replace(
            declarations=declarations,
            metrics={"error": result.score},
            patients={
                id: p.model_copy(update={"metrics": {"error": p.dice}})
                for id, p in result.patients.items()
            },
        )
        for result in create_results({"large": 90, "small": 80})
    ]
    [row] = [row for row in list_verdicts([create_section(results)]) if row["metric"] == "error"]
    assert (row["model"], row["verdict"], round(row["difference"])) == ("small", "better", -10)
