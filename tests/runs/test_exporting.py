import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import osabench
from osabench import InputError
from osabench.core.clip import resize_image
from osabench.runs import exporting
from support import tiny

pytestmark = pytest.mark.slow
PREDICT_SCRIPT = """
import atexit, sys
from osabench.cli import main
atexit.register(lambda: print("torch" in sys.modules, file=sys.stderr))
main()
"""


@pytest.fixture(scope="module")
def plugin_run(comparison):
    run = comparison.runs[1]
    return osabench.load(run.path, plugins=run.plugins, device="cpu")


@pytest.fixture(scope="module")
def export(plugin_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    return osabench.export_model(plugin_run.path, path, plugins=plugin_run.plugins)


def test_file_has_the_documented_interface(export):
    model = onnx.load(export.path)
    assert [value.name for value in model.graph.input] == ["frame", "state_0", "state_1"]
    assert [value.name for value in model.graph.output] == [
        "scores",
        "next_state_0",
        "next_state_1",
    ]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert (metadata["size"], json.loads(metadata["structures"])) == ("64", ["LV"])
    assert not json.loads(metadata["osabench"])["result"]["patients"]
    assert export.dice == pytest.approx(export.original_dice, abs=0.05)


def test_example_streams_the_file(plugin_run, export, tmp_path):
    frames = np.stack([resize_image(frame, 64) for frame in tiny.load_clips("val")[0].frames])
    np.save(tmp_path / "frames.npy", frames)
    command = [sys.executable, tiny.ROOT / "examples/stream_onnx.py", export.path]
    subprocess.run([*command, "frames.npy", "labels.npy"], cwd=tmp_path, check=True)
    expected = [frame.scores.argmax(0) for frame in plugin_run.segmenter.stream_frames(frames)]
    assert np.mean(np.load(tmp_path / "labels.npy") == np.stack(expected)) > 0.999


def test_evaluation_needs_no_plugin_and_has_its_own_speed(plugin_run, export, tmp_path):
    comparison = osabench.evaluate(export.path, out=tmp_path)
    [result] = comparison.results
    assert result.score == pytest.approx(plugin_run.result.score, abs=0.05)
    assert result.speed.mode == "64 px, float32, ONNX Runtime"
    assert comparison.accuracy["model"].item() == f"{plugin_run.result.model} (onnx)"


def test_predict_gives_the_runs_masks_without_torch(plugin_run, export, tmp_path):
    frames = tiny.load_clips("val")[0].frames.repeat(2, 1)
    (tmp_path / "clip").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"clip/{index}.png")
    command = [sys.executable, "-c", PREDICT_SCRIPT, "predict", export.path, "clip"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stderr.split()[-1] == "False"
    masks = [Image.open(path) for path in sorted(tmp_path.glob("predictions/clip/masks/*"))]
    assert np.mean(np.stack(masks) == plugin_run.segment(frames)) > 0.999


def test_file_that_scores_differently_is_not_written(plugin_run, tmp_path, monkeypatch):
    scores = iter([80, 80.4])
    monkeypatch.setattr(exporting, "_measure_dice", lambda *arguments: next(scores))
    with pytest.raises(InputError, match=r"80\.00 .* 80\.40"):
        osabench.export_model(
            plugin_run.path, tmp_path / "a.onnx", int8=True, plugins=plugin_run.plugins
        )
    assert not list(tmp_path.iterdir())


def test_missing_corrupt_and_mismatched_files_are_named(export, tmp_path):
    path, state_path = shutil.copy(export.path, tmp_path), tmp_path / export.state_path.name
    with pytest.raises(InputError, match=r"state\.npz is missing"):
        osabench.load(path)
    np.savez(state_path, **{name: x + 1 for name, x in np.load(export.state_path).items()})
    with pytest.raises(InputError, match="was not exported with"):
        osabench.load(path)
    (tmp_path / "model.onnx").write_bytes(export.path.read_bytes()[:1000])
    with pytest.raises(InputError, match="is corrupt"):
        osabench.load(path)


def test_each_runtime_has_its_own_speed_mode():
    results = osabench.speed("baseline", 64, runtime="torch,onnx-int8", overrides=tiny.SETTINGS)
    modes = [result.speed.mode for result in results]
    assert modes == ["64 px, float32, eager", "64 px, int8, ONNX Runtime"]
