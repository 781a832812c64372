"""Runs as a Slurm job array, through submitit."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from osabench.execution.job import Job
from osabench.execution.pool import WorkerPool
from osabench.execution.scheduler import (
    complete_job,
    complete_shared_job,
    group_timing_jobs,
    load_reusable_result,
    select_shared_job,
    time_job_groups,
)
from osabench.execution.slurm_queue import run_array
from osabench.runs.provenance import mark_unsuccessful
from osabench.tasks import select_task
from osabench.utils.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_OPTIONS = {
    "job-name": "osabench",
    "time": 240,
    "cpus-per-task": 2,
    "array-parallelism": 256,
}
RESOURCE_OPTIONS = ("cluster", "constraint", "cpus", "executor", "gpu", "gres", "node", "partition")
MAX_REQUEUES = 100
MAX_WARNING_SECONDS = 90
CONTROLLER_PERIOD_SECONDS = 30
"""Slurm checks time limits at this interval, so its warning signal is early by up to as much."""
TIME_PATTERNS = (
    r"(?P<minutes>\d+)(:(?P<seconds>\d+))?",
    r"(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)",
    r"(?P<days>\d+)-(?P<hours>\d+)(:(?P<minutes>\d+)(:(?P<seconds>\d+))?)?",
)


def run_on_slurm(executor: Any, jobs: Sequence[Job], pool: WorkerPool, retime: bool) -> None:
    """Train and score in a job array. Then time every model in one job, on one node."""
    pending = [job for job in jobs if not load_reusable_result(job)]
    for job in pending:
        job.directory.result.unlink(missing_ok=True)
    if first := next((job for job in pending if job.uses_backbone), None):
        # The nodes may have no network.
        select_task(first.protocol).download_weights(first.protocol)
    if shared_job := select_shared_job(pending):
        [outcome] = run_array(executor, [partial(complete_shared_job, shared_job)], pool.progress)
        if outcome.input_error:
            raise InputError(outcome.input_error)
    outcomes = run_array(executor, [partial(complete_job, job) for job in pending], pool.progress)
    for job, outcome in zip(pending, outcomes, strict=True):
        # On NFS, a listing is fresh where `exists` may be cached.
        if (path := job.directory.result) not in job.directory.path.iterdir():
            error = outcome.input_error or "its Slurm job ended early"
            log.warning("%s failed: %s. See %s", job.title, error.rstrip("."), outcome.log)
            mark_unsuccessful(job.result, "failed", error).save(path)
    if groups := group_timing_jobs(jobs, retime):
        [outcome] = run_array(executor, [partial(time_job_groups, groups)], pool.progress)
        if outcome.input_error or group_timing_jobs(jobs, retime=False):
            log.warning("Timing did not finish on Slurm. %s", outcome.input_error or outcome.log)


def create_slurm_executor(settings: Mapping[str, Any], log_directory: Path) -> Any:
    try:
        import submitit
    except ImportError as error:
        raise InputError(
            "--slurm needs submitit: install osabench with the extra [slurm]."
        ) from error
    options = DEFAULT_OPTIONS | {key.replace("_", "-"): value for key, value in settings.items()}
    for key, value in options.items():
        if not (re.fullmatch(r"[a-z][a-z-]*", key) and str(value).isprintable()):
            raise InputError(f"--slurm: {key}={value!r} is not an sbatch option on one line.")
    minutes = parse_time_limit(options.pop("time"))
    warning_seconds = compute_warning_seconds(parse_time_limit(options.get("time-min", minutes)))
    if local := options.pop("executor", None):
        if local != "local":
            raise InputError("--slurm: executor can only be local, for a trial without a cluster.")
        local_executor = submitit.LocalExecutor(log_directory, max_num_timeout=MAX_REQUEUES)
        local_executor.update_parameters(timeout_min=DEFAULT_OPTIONS["time"])
        return local_executor
    if cluster := options.pop("cluster", options.get("clusters")):
        if cluster == "all" or "," in str(cluster):
            raise InputError(f"--slurm: clusters={cluster} must name one cluster.")
        options["clusters"] = cluster
    if "no-requeue" not in options:
        options["requeue"] = True
    try:
        executor = submitit.SlurmExecutor(log_directory, max_num_timeout=MAX_REQUEUES)
        # Only as #SBATCH lines, which are quoted: submitit's `setup` would be run by a shell.
        executor.update_parameters(
            job_name=options.pop("job-name"),
            time=minutes,
            signal_delay_s=warning_seconds,
            array_parallelism=options.pop("array-parallelism"),
            additional_parameters=options,
            # In Slurm 22.05, srun does not inherit this option.
            srun_args=[f"--cpus-per-task={options['cpus-per-task']}"],
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"--slurm: {error}") from error
    return executor


def parse_time_limit(value: object) -> int:
    """Convert any of sbatch's formats to the whole minutes that submitit needs. 0 is no limit."""
    if str(value).lower() in ("unlimited", "infinite"):
        return 0
    for pattern in TIME_PATTERNS:
        if match := re.fullmatch(pattern, str(value)):
            duration = timedelta(**{unit: int(n) for unit, n in match.groupdict("0").items()})
            return math.ceil(duration / timedelta(minutes=1))
    raise InputError(
        f"--slurm: time={value} is not minutes, hours:minutes:seconds or days-hours:minutes."
    )


def compute_warning_seconds(limit_minutes: int) -> int:
    """Return a lead time for the warning signal that puts it in the second half of the limit."""
    seconds = 60 * limit_minutes // 2 - CONTROLLER_PERIOD_SECONDS
    # Slurm sends no signal for a lead time of 0.
    return min(max(seconds, 1), MAX_WARNING_SECONDS) if limit_minutes else MAX_WARNING_SECONDS


def describe_resources(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that select hardware, which itself is unknown until a job starts."""
    options = {
        key.replace("_", "-"): str(value) for key, value in {**DEFAULT_OPTIONS, **settings}.items()
    }
    return {key: value for key, value in options.items() if key.startswith(RESOURCE_OPTIONS)}


def parse_slurm_settings(arguments: Sequence[str]) -> dict[str, Any]:
    """Parse "partition=a,b,time=60". A comma is a separator only where a new key follows."""
    settings: dict[str, Any] = {}
    for argument in arguments:
        for assignment in re.split(r",(?=[\w-]+=)", argument):
            key, equals, value = (part.strip() for part in assignment.partition("="))
            if not equals:
                raise InputError(
                    f"--slurm takes key=value, as in partition=gpu, not {assignment!r}."
                )
            settings[key] = int(value) if value.isdecimal() else value
    return settings
