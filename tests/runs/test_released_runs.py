"""Runs that released versions stored, by fixtures/released/generate.py, give the same outputs."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

import osabench
from osabench.clinical.prediction import predict_clip
from osabench.clinical.predictor import open_predictor
from osabench.data.readers.phantom import simulate_clip
from osabench.media.formats import open_recording
from osabench.report.leaderboard import Leaderboard
from osabench.results.storage import find_results
from osabench.results.streams import encode_streams, load_streams
from support import files
from support.results import FIXTURES

RELEASED = FIXTURES / "released"
RUN_DIRECTORIES = sorted(path.parent for path in RELEASED.glob("*/*/result.json"))
each_run = pytest.mark.parametrize(
    "directory", RUN_DIRECTORIES, ids=lambda path: f"{path.parent.name}-{path.name}"
)


@pytest.fixture(scope="module")
def frames():
    return simulate_clip(0, "test0000", "4CH").frames


def assert_same_outputs(run, directory, frames):
    expected = np.load(directory / "expected.npz")
    *_, last = run.segmenter.stream_frames(frames)
    np.testing.assert_allclose(last.state, expected["state"], atol=2e-3, rtol=2e-3)
    np.testing.assert_allclose(last.scores, expected["scores"], atol=2e-3, rtol=2e-3)
    assert (run.segment(frames) != expected["masks"]).mean() < 1e-4


def test_every_release_has_four_runs():
    run_counts = Counter(directory.parent.name for directory in RUN_DIRECTORIES)
    assert run_counts == {"ffb0a82": 4, "d6afe9a": 4, "0.3.0": 4}


def test_stored_streams_open_whole():
    path = RELEASED / "0.3.0/osa/streams.json"
    assert json.loads(encode_streams(load_streams(path))) == json.loads(path.read_text())


@each_run
def test_run_gives_same_masks(directory, frames, caplog):
    run = osabench.load(directory, plugins=directory.glob("plugins/*.py"), device="cpu")
    assert_same_outputs(run, directory, frames)
    assert not caplog.text


@each_run
@pytest.mark.slow
def test_evaluate_gives_same_scores(directory, tmp_path, no_report, caplog):
    plugins, stored = (
        directory.glob("plugins/*.py"),
        json.loads((directory / "result.json").read_text()),
    )
    [result] = osabench.evaluate(directory, plugins=plugins, out=tmp_path, device="cpu").results
    assert result.accuracy.dice == pytest.approx(stored["accuracy"]["dice"], abs=0.01)
    assert result.stress.model_dump() == pytest.approx(stored["stress"], abs=0.02)
    assert result.score == pytest.approx(stored.get("score", result.accuracy.dice), abs=0.05)
    has_fingerprints = stored["provenance"]["benchmark_version"] >= 3
    assert ("overlap with the test clips could not be checked" in caplog.text) != has_fingerprints


@pytest.mark.slow
def test_runs_enter_a_leaderboard(tmp_path):
    board = Leaderboard(tmp_path)
    board.add_results(results := find_results([RELEASED]))
    assert sorted(r.score for r in board.load_results().values()) == sorted(
        r.score for r in results
    )
    assert len(results) == len(RUN_DIRECTORIES) and board.list_stale_files() == []


@each_run
@pytest.mark.slow
def test_predict_writes_same_masks(directory, frames, tmp_path):
    clip = files.write_nifti(tmp_path / "clip.nii", frames)
    with open_predictor(directory, directory.glob("plugins/*.py"), "cpu", print) as predictor:
        predict_clip(predictor, clip, tmp_path, float)
    masks = open_recording(tmp_path / "clip/masks.nii.gz").read_frames()
    assert (masks != np.load(directory / "expected.npz")["masks"]).mean() < 1e-4


def test_exact_rule_would_change_stored_outputs(frames):
    run = osabench.load(directory := RELEASED / "d6afe9a/gdkvm", device="cpu")
    run.model.weights_version = 3
    with pytest.raises(AssertionError):
        assert_same_outputs(run, directory, frames)


def test_plugin_file_may_be_reformatted(frames, tmp_path):
    plugin = tmp_path / "renamed.py"
    shutil.copy(RELEASED / "scaled.py", plugin)
    plugin.write_text(f"# A new comment.\n{plugin.read_text()}")
    run = osabench.load(directory := RELEASED / "ffb0a82/scaled", plugins=plugin, device="cpu")
    assert_same_outputs(run, directory, frames)


def test_wrapped_memory_gets_legacy_options():
    class Wrapper(osabench.Memory):
        def __init__(self, dims):
            super().__init__(dims)
            self.inner = osabench.create_memory("gdkvm", dims)

        def write(self, *arguments):
            return self.inner.write(*arguments)

    model, rules = osabench.RecurrentModel("wrapper", Wrapper), []
    for model.weights_version in (1, 2, 3):
        rules.append(model.create_memory(osabench.Dims()).inner.rule)
    assert rules == ["summed", "summed", "exact"]
