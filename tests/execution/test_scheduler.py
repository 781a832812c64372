import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import osabench
from osabench import InputError
from osabench.evaluation.latency import ROUND_COUNT
from osabench.execution.pool import WorkerPool
from support import tiny

RUN_COMMAND = [sys.executable, "-m", "osabench", "run", "--device", "cpu", *tiny.ARGUMENTS]


def test_run_writes_files_tables_and_report(comparison):
    osa, momentum = comparison.runs
    expected_files = {"cases.csv", "spectrum.csv", "protocol.yaml", "weights.safetensors"}
    assert expected_files <= {path.name for path in osa.path.iterdir()}
    assert osa.cases.height == 2 * 2 * 12
    assert osa.cases["dice"].mean() == pytest.approx(osa.result.score)
    assert (osa.result.spectrum.collapse_rate, osa.result.memory.kind) == (0, "ram")
    assert comparison.memory.sort("model")["state_bytes"].to_list() == [
        2 * 4 * 256 * 64,
        4 * 256 * 64,
    ]
    assert osa.result.train.init_digest == momentum.result.train.init_digest
    assert {
        frame.height for frame in (comparison.accuracy, comparison.stress, comparison.speed)
    } == {2}
    assert len(list(comparison.report.parent.glob("*.png"))) == 7


def test_reprs_are_short(comparison):
    assert isinstance(comparison, osabench.Comparison)
    assert isinstance(run := comparison.runs[0], osabench.Run)
    assert repr(comparison) == "Comparison(models=['osa', 'momentum:mu=0.25'], run_count=2)"
    assert repr(run) == f"Run(model='osa', seed=0, score={run.result.score:.2f})"


def test_only_owner_can_read_outputs(comparison):
    paths = [path for path in comparison.runs[0].path.parent.rglob("[!.]*") if path.is_file()]
    assert {"examples.npz", "overlays.png", "log.txt"} <= {path.name for path in paths}
    assert not [path for path in paths if path.stat().st_mode & 0o077]


@pytest.fixture
def submitted_jobs(monkeypatch, no_report):
    """Replaces the workers, and records the stage, model and seed of each job but the checks."""
    submitted = []

    def record_jobs(self, jobs):
        submitted.extend(
            (j.stage, j.result.model, j.result.seed) for j in jobs if j.stage != "check"
        )
        return [j.result.replace(status="ok" if j.stage == "check" else "diverged") for j in jobs]

    monkeypatch.setattr(WorkerPool, "run_interleaved", record_jobs)
    return submitted


def test_only_changed_runs_are_scheduled(comparison, tmp_path, submitted_jobs):
    osa, momentum = comparison.runs
    out = shutil.copytree(osa.path.parents[1], tmp_path / "runs")
    name, plugin = momentum.result.model, shutil.copy(momentum.plugins[0], tmp_path / "momentum.py")

    def list_jobs(models, *overrides, **options):
        submitted_jobs.clear()
        tiny.run_models(models, out, *overrides, **options)
        return list(submitted_jobs)

    assert list_jobs(f"osa,{name}", plugins=plugin) == []
    assert list_jobs("osa", seeds=2) == [("train", "osa", 1)]
    assert list_jobs("osa", retime=True) == [("time", "osa", 0)]
    assert list_jobs("osa", {"train.lr": 0.1}) == [("train", "osa", 0)]
    plugin.write_text(plugin.read_text().replace("0.8", "0.7"))
    assert list_jobs(name, plugins=plugin) == [("train", name, 0)]
    plugin.write_text(plugin.read_text().replace("0.7", "0.80").replace("tutorial", "manual"))
    assert list_jobs(name, plugins=plugin) == []
    stored = [osabench.load(out / "phantom" / run.path.name).result for run in comparison.runs]
    assert stored == comparison.results


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "expected_count"), [("5s", 2), (3, 1)])
def test_hardware_identifies_run_under_time_budget(
    tmp_path, monkeypatch, submitted_jobs, budget, expected_count
):
    for name in ("first", "second"):
        monkeypatch.setattr("osabench.runs.provenance.get_cpu_name", lambda name=name: name)
        tiny.run_models("baseline", tmp_path, budget=budget)
    assert len(submitted_jobs) == expected_count


def test_other_split_and_scoring_settings_reuse_weights(comparison, tmp_path, no_report):
    original = comparison.runs[0]
    out = shutil.copytree(original.path.parents[1], tmp_path / "runs")
    record_path = out / "phantom" / original.path.name / "training.json"
    record = json.loads(record_path.read_text())
    record["provenance"]["hardware"]["cpu"] = "another machine"
    record_path.write_text(json.dumps(record))
    [run] = tiny.run_models("osa", out, {"ef": "area", "data.phantom.test": 1}, split="val").runs
    result = run.result
    assert (result.split, result.train.seconds) == ("val", original.result.train.seconds)
    assert result.provenance.hardware.cpu == "another machine"
    assert result.provenance.scored_on == original.result.provenance.hardware
    shutil.rmtree(record_path.parent)
    frames = tiny.load_clips("val")[0].frames
    np.testing.assert_array_equal(osabench.load(run.path).segment(frames), original.segment(frames))


def test_interrupted_run_resumes_to_same_weights(comparison, tmp_path, no_report):
    # A suite that was started in the background would pass on that SIGINT is to be ignored.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*RUN_COMMAND, "--models", "osa", "--out", str(tmp_path)],
        env=os.environ | {"OSABENCH_CHECKPOINT_SECONDS": "0"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_sigint,
    ) as process:
        while not list(tmp_path.rglob("checkpoint.safetensors")) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
        assert "same command again" in process.stderr.read()
    assert process.returncode == 130
    assert not list(tmp_path.rglob("result.json"))
    # Through submitit, which must find the same run and finish it.
    runs = [*tiny.run_models("osa", tmp_path, slurm={"executor": "local"}).runs, comparison.runs[0]]
    assert (tmp_path / "slurm").stat().st_mode & 0o077 == 0
    assert runs[0].result.patients == runs[1].result.patients
    assert len({(run.path / "weights.safetensors").read_bytes() for run in runs}) == 1


@pytest.mark.slow
def test_failures_are_isolated_and_name_no_host_or_path(tmp_path):
    failures = ["in-place", "exit", "raise", "input-error", "allocate", "diverge"]
    command = [*RUN_COMMAND, "--models", ",".join(f"faulty:failure={name}" for name in failures)]
    command += ["--plugin", str(tiny.ROOT / "tests/support/faulty.py"), "--json"]
    command += ["--set", "train.batch=4", "--max-vram", "2GB"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    results = json.loads(process.stdout)
    assert [result["status"] for result in results] == ["failed"] * 4 + ["over-budget", "diverged"]
    assert "in place" in results[0]["error"]
    assert "exit status 3" in results[1]["error"]
    assert results[2]["error"] == "RuntimeError: cannot read 'faulty.py' on HOST"
    assert results[3]["error"] == "InputError: this memory needs an odd batch"
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert not any(str(tiny.ROOT) in path.read_text() for path in tmp_path.rglob("result.json"))


def test_successful_result_names_no_host_or_path(comparison):
    text = (comparison.runs[1].path / "result.json").read_text()
    assert '"/' not in text
    assert f'"{platform.node()}"' not in text


@pytest.mark.parametrize("seeds", [[0, 1], 1.5, "3"])
def test_seeds_must_be_count(seeds):
    with pytest.raises(InputError, match="takes a count"):
        osabench.run("osa", seeds=seeds)


@pytest.mark.slow
def test_models_are_timed_in_interleaved_rounds(monkeypatch):
    rounds = []

    def record_round(label, fraction):
        if label.endswith("timing") and fraction is not None:
            rounds.append(label.partition(":")[0])

    monkeypatch.setattr("osabench.api.show_progress", lambda: nullcontext(record_round))
    overrides = {"network.backbone": "test_resnet"}
    osa, framewise = osabench.speed("osa,framewise", 32, overrides=overrides, device="cpu")
    assert rounds == ["osa", "framewise"] * ROUND_COUNT
    assert osa.speed.mode == framewise.speed.mode
    assert osa.speed.gflops > framewise.speed.gflops > 0
