import os
import sys

import pytest

from osabench import InputError
from osabench.execution import slurm_queue
from osabench.execution.slurm import (
    compute_warning_seconds,
    create_slurm_executor,
    describe_resources,
    parse_slurm_settings,
    parse_time_limit,
)
from osabench.execution.slurm_queue import run_array
from osabench.utils.progress import ignore_progress
from support import tiny


def test_comma_separates_settings_only_before_key():
    expected = {"partition": "a,b", "time": 60, "gres": "gpu:1"}
    assert parse_slurm_settings(["partition=a,b,time=60", "gres=gpu:1"]) == expected


def test_setting_with_line_break_is_refused(tmp_path):
    with pytest.raises(InputError, match="one line"):
        tiny.run_models("osa", tmp_path, slurm={"comment": "a\nb"})


def test_only_hardware_settings_identify_run():
    expected = describe_resources({"partition": "a"})
    assert describe_resources({"partition": "a", "time": 9, "cpus_per_task": 2}) == expected
    assert describe_resources({"partition": "a", "gres": "gpu:1"}) != expected


def test_time_limit_is_parsed_as_by_sbatch():
    limits = [90, "1:30", "02:00:00", "00:02:00", "1-2", "1-0:5", "2-00:00:01", "UNLIMITED"]
    assert list(map(parse_time_limit, limits)) == [90, 2, 120, 2, 1560, 1445, 2881, 0]


@pytest.mark.parametrize("minutes", [2, 3, 4, 240])
def test_warning_is_in_second_half_and_leaves_time_for_checkpoint(minutes):
    assert 30 <= compute_warning_seconds(minutes) <= 60 * minutes / 2 - 30


@pytest.fixture
def slurm_calls(tmp_path, monkeypatch):
    """Replaces Slurm's commands. A job is in the queue once, and then ends without an outcome."""
    calls = tmp_path / "calls"
    scripts = {
        "srun": "",
        "scancel": "",
        "sbatch": "echo Submitted batch job 7 on cluster far",
        "squeue": f"echo CLUSTER: far; [ $(grep -c squeue '{calls}') -gt 1 ] || echo 7",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {name} \"$@\" >>'{calls}'\n{script}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(slurm_queue, "FILE_POLL_SECONDS", 0)
    return lambda: [line.split() for line in calls.read_text().splitlines()]


@pytest.mark.parametrize("settings", [{"time": "2h"}, {"clusters": "a,b"}, {"cluster": "all"}])
def test_invalid_setting_is_refused(tmp_path, slurm_calls, settings):
    with pytest.raises(InputError, match=f"--slurm: {next(iter(settings))}"):
        create_slurm_executor(settings, tmp_path / "logs")


def test_queue_of_chosen_cluster_is_polled_until_job_leaves(tmp_path, slurm_calls, monkeypatch):
    monkeypatch.setattr(slurm_queue, "QUEUE_POLL_SECONDS", 0)
    executor = create_slurm_executor({"clusters": "far", "time": "00:02:00"}, tmp_path / "logs")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/7_0_result.pkl").write_text("from another cluster")
    run_array(executor, [print], ignore_progress)
    assert [call[:2] for call in slurm_calls()[1:]] == [["squeue", "--clusters=far"]] * 2
    lines = (tmp_path / "logs/7_submission.sh").read_text().splitlines()
    options = ["time=2", "signal=USR2@30", "clusters=far", "requeue"]
    assert {f"#SBATCH --{option}" for option in options} <= set(lines)


def test_waiting_sends_no_request_and_interrupt_cancels_array(tmp_path, slurm_calls):
    fractions = []

    def interrupt_third_poll(label, fraction):
        fractions.append(fraction)
        (tmp_path / "logs/7_0_0_result.pkl").touch()
        if len(fractions) == 3:
            raise KeyboardInterrupt

    executor = create_slurm_executor({"clusters": "far"}, tmp_path / "logs")
    with pytest.raises(KeyboardInterrupt):
        run_array(executor, [print, print], interrupt_third_poll)
    assert fractions == [0, 0.5, 0.5]
    assert slurm_calls()[1:] == [["scancel", "--clusters=far", "7"]]


@pytest.mark.slow
def test_weights_are_downloaded_before_submission(tmp_path, slurm_calls):
    with pytest.raises(InputError, match="Could not load the pretrained weights"):
        tiny.run_models("baseline", tmp_path / "runs", {"network.pretrained": True}, slurm={})
    assert not (tmp_path / "calls").exists()


@pytest.mark.slow
def test_local_executor_keeps_gpus_visible_and_returns_input_errors(tmp_path, monkeypatch):
    def report_gpus(pool):
        raise InputError(os.environ["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1f,3")
    executor = create_slurm_executor({"executor": "local"}, tmp_path)
    [outcome] = run_array(executor, [report_gpus], ignore_progress)
    assert outcome.input_error == "GPU-1f,3"


WARNING_PLUGIN = """
import os, signal, time
from pathlib import Path

from osabench import Memory, RecurrentModel, hookimpl

class WarnedMemory(Memory):
    def write(self, state, key, value, context):
        steps = Path(os.environ["STEP_LOG"])
        # The checks never use a batch of 4.
        if self.training and len(key) == 4 and not state.any():
            with steps.open("a") as file:
                print(os.getpid(), file=file)
            if len(steps.read_text().split()) == 2:
                os.kill(find_task_pid(), signal.SIGUSR2)
                time.sleep(2)
        return state + value.mT @ key / key.shape[1]

def find_task_pid():
    pid = os.getpid()
    while "submitit.core._submit" not in Path(f"/proc/{pid}/cmdline").read_text():
        pid = int(Path(f"/proc/{pid}/status").read_text().split("PPid:")[1].split()[0])
    return pid

@hookimpl
def osabench_models():
    return [RecurrentModel("warned", WarnedMemory)]
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="requires /proc")
def test_warning_signal_saves_checkpoint_before_requeue(tmp_path, monkeypatch, no_report):
    (plugin := tmp_path / "warned.py").write_text(WARNING_PLUGIN)
    monkeypatch.setenv("STEP_LOG", str(tmp_path / "steps"))
    monkeypatch.setattr("osabench.execution.slurm.group_timing_jobs", lambda *arguments: [])
    overrides, slurm = {"train.batch": 4, "budget.steps": 40}, {"executor": "local"}
    [run] = tiny.run_models("warned", tmp_path, overrides, plugins=plugin, slurm=slurm).runs
    pids = (tmp_path / "steps").read_text().split()
    assert run.result.train.steps == 40
    assert 0 < pids.count(pids[-1]) <= 38
