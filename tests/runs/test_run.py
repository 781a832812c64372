import shutil

import numpy as np
import pytest

import osabench
from osabench import InputError
from osabench.results.schema import Hardware
from osabench.runs.directory import RunDirectory
from osabench.runs.provenance import remove_host_details
from osabench.runs.training_record import register_hardware
from support import files
from support.results import FIXTURES

pytestmark = pytest.mark.usefixtures("no_report")


def test_evaluate_reproduces_scores_and_accepts_other_data(comparison, tmp_path):
    osa = comparison.runs[0]
    [repeated] = osabench.evaluate(osa.path, out=tmp_path, device="cpu").results
    assert (repeated.patients, repeated.spectrum) == (osa.result.patients, osa.result.spectrum)
    camus = files.write_camus(tmp_path / "camus")
    [other] = osabench.evaluate(osa.path, "camus-stills", data=camus, out=tmp_path).results
    assert (list(other.patients), other.trained_on) == (["patient0003"], osa.result.protocol)
    with pytest.raises(InputError, match="segments LV"):
        osabench.evaluate(osa.path, "acdc", out=tmp_path)


@pytest.mark.slow
def test_evaluate_runs_in_requested_precision(tmp_path):
    run = osabench.load(FIXTURES / "released/d6afe9a/osa")
    dice = {}
    for precision in ("float32", "bfloat16"):
        overrides = {"network.precision": precision, "stress.long_clips": 0}
        [scored] = osabench.evaluate(run.path, overrides=overrides, out=tmp_path, device="cpu").runs
        assert scored.result.provenance.precision == precision
        dice[precision] = scored.cases["dice"]
    # Rounding to 8 bits moves a few boundary pixels.
    assert 0 < (dice["float32"] - dice["bfloat16"]).abs().max() < 1
    with pytest.raises(InputError, match=r"but for network\.precision"):
        osabench.evaluate(run.path, overrides={"network.key": 8}, out=tmp_path)


def test_stored_plugin_is_executed_only_when_named(comparison, tmp_path):
    run = shutil.copytree(comparison.runs[1].path, tmp_path / "run")
    copy, frames = run / "plugins/momentum.py", np.zeros((2, 20, 20), np.uint8)
    assert osabench.load(run, plugins=copy).segment(frames).shape == (2, 20, 20)
    (edited := tmp_path / "edited.py").write_text(copy.read_text().replace("0.8", "0.7"))
    with pytest.raises(InputError, match=f"has changed.*--plugin {copy}"):
        osabench.load(run, plugins=edited).segment(frames)
    with pytest.raises(InputError, match=r"^The model 'momentum' is defined by both"):
        osabench.load(run, plugins=[copy, edited]).segment(frames)
    copy.write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    with pytest.raises(InputError, match=f"--plugin {copy}"):
        osabench.load(run).segment(frames)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("is_timed", [False, True])
def test_checkpoint_from_other_hardware_is_recorded_or_deleted(tmp_path, is_timed):
    directory, cpu = RunDirectory(tmp_path), Hardware(cpu="CPU", gpu=None, threads=2)
    assert register_hardware(directory, cpu, is_timed) == []
    directory.checkpoint.touch()
    assert register_hardware(directory, cpu, is_timed) == []
    resumed_from = register_hardware(directory, Hardware(cpu="CPU", gpu="GPU", threads=2), is_timed)
    assert (resumed_from, directory.checkpoint.exists()) == ([cpu] * (not is_timed), not is_timed)


@pytest.mark.parametrize("directory", ["/home/user/data", "/Volumes/My Drive/echo data"])
def test_directories_are_removed_from_errors(directory):
    assert remove_host_details(f"No file '{directory}/x.npy': a/b") == "No file 'x.npy': a/b"
