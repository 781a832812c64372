"""Running many jobs: reusing the finished ones, and distributing the rest over devices."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue

from osabench.evaluation.mask_archive import MASKS_FILE
from osabench.execution.job import Job
from osabench.execution.pool import WorkerPool
from osabench.results.schema import MemoryUse, Result, Speed
from osabench.results.storage import load_result
from osabench.runs.provenance import mark_unsuccessful
from osabench.utils.devices import count_cores
from osabench.utils.errors import InputError
from osabench.utils.files import lock_file, remove_partial_files
from osabench.utils.host_memory import get_host_memory_bytes

log = logging.getLogger(__name__)
MAX_PARALLEL_CHECKS = 4
BYTES_PER_WORKER = 2 * 2**30


def load_reusable_result(job: Job) -> Result | None:
    """Load the result of `job`. Return None if it is missing, invalid, failed or incomplete."""
    if not job.directory.result.exists():
        return None
    try:
        result = load_result(job.directory.result)
    except InputError as error:
        log.warning("%s The run is scored again.", error)
        return None
    if job.saves_masks and result.status == "ok" and not (job.directory.path / MASKS_FILE).exists():
        return None
    return None if result.status == "failed" else result


def load_final_result(job: Job) -> Result:
    """Load the result of `job`, and update what its plugins can change without a new run."""
    stored, planned = load_result(job.directory.result), job.result
    result = stored.replace(declarations=planned.declarations).replace_provenance(
        plugin_files=planned.provenance.plugin_files,
        protocol_files=planned.provenance.protocol_files,
    )
    if result != stored:
        result.save(job.directory.result)
    return result


def check_job_models(jobs: Sequence[Job], pool: WorkerPool) -> list[Job]:
    """Return the jobs whose model passes the quick checks, and record the others as failed."""
    pending = [job for job in jobs if not load_reusable_result(job)]
    checks = {
        job.result.model: job.replace(stage="check", inputs=None) for job in reversed(pending)
    }
    max_workers = min(os.cpu_count() or 1, MAX_PARALLEL_CHECKS)
    results = _map_in_parallel(pool.run_job, checks.values(), max_workers, pool)
    failures = {result.model: result for result in results if result.status != "ok"}
    for model, failure in failures.items():
        log.warning("%s is not trained: %s", model, failure.error)
    rejected = [job for job in pending if job.result.model in failures]
    for job in rejected:
        failures[job.result.model].replace(seed=job.result.seed).save(job.directory.result)
    return [job for job in jobs if job not in rejected]


def complete_job(job: Job, pool: WorkerPool) -> None:
    """Train and score one run, resuming from whatever its directory contains."""
    label = f"{job.title}: waiting for another command"
    with lock_file(job.directory.path / ".lock", lambda: pool.progress(label, 0)):
        pool.progress(label, None)
        remove_partial_files(job.directory.path)
        if not load_reusable_result(job):
            _save_result(job, pool.run_job(job))


def select_shared_job(jobs: Sequence[Job]) -> Job | None:
    """Return the job for the stage that the unfinished runs share, if they have one."""
    pending = (job for job in jobs if job.has_shared_stage and not load_reusable_result(job))
    return next((job.replace(stage="shared") for job in pending), None)


def complete_shared_job(job: Job, pool: WorkerPool) -> None:
    if (result := pool.run_job(job)).status != "ok":
        raise InputError(
            f"The stage that all models share failed: {result.error}. See {job.directory.log}"
        )


def group_timing_jobs(jobs: Sequence[Job], retime: bool) -> list[list[Job]]:
    """Group the scored runs by model. All are timed if any of them has no timing."""
    groups = defaultdict(list)
    for job in jobs:
        if job.has_timing_stage and (result := load_reusable_result(job)) and result.status == "ok":
            groups[result.model].append(job.replace(stage="time", result=result, inputs=None))
    is_complete = all(job.result.speed for group in groups.values() for job in group)
    return [] if is_complete and not retime else list(groups.values())


def time_job_groups(groups: Sequence[Sequence[Job]], pool: WorkerPool) -> None:
    """Time the first seed of each model, and record that timing for its other seeds too."""
    timings = pool.run_interleaved([group[0] for group in groups])
    for group, timed in zip(groups, timings, strict=True):
        for job in group:
            if timed.speed and timed.memory:
                _save_result(job, _add_timing(job.result, timed.speed, timed.memory))
            elif job.result.speed:
                log.warning("%s keeps its old timing: %s", job.title, timed.error)
            else:
                _save_result(job, mark_unsuccessful(job.result, timed.status, timed.error or ""))


def run_on_devices(
    devices: Sequence[str], jobs: Sequence[Job], pool: WorkerPool, retime: bool
) -> None:
    if shared_job := select_shared_job(jobs):
        complete_shared_job(shared_job.replace(device=devices[0]), pool)
    if list(devices) == ["cpu"] and all(job.is_single_threaded for job in jobs):
        devices = ["cpu"] * max(1, min(count_cores(), get_host_memory_bytes() // BYTES_PER_WORKER))
    idle_devices: SimpleQueue[str] = SimpleQueue()
    for device in devices:
        idle_devices.put(device)

    def complete_on_idle_device(job: Job) -> None:
        device = idle_devices.get()
        try:
            complete_job(job.replace(device=device), pool)
        finally:
            idle_devices.put(device)

    _map_in_parallel(complete_on_idle_device, jobs, len(devices), pool)
    time_job_groups(
        group_timing_jobs([job.replace(device=devices[0]) for job in jobs], retime), pool
    )


def _add_timing(result: Result, speed: Speed, memory: MemoryUse) -> Result:
    assert result.memory
    update: dict[str, object] = {"state_bytes": memory.state_bytes}
    # The memory table is grouped by the hardware that trained the run.
    if speed.hardware == result.provenance.hardware:
        update |= memory.model_dump(include={"infer_peak_mb", "infer_reserved_mb"})
    return result.replace(speed=speed, memory=result.memory.model_copy(update=update))


def _save_result(job: Job, result: Result) -> None:
    result.save(job.directory.result)
    if result.status == "failed":
        log.warning("%s failed: %s. See %s", job.title, result.error, job.directory.log)


def _map_in_parallel[T](
    function: Callable[[Job], T], jobs: Iterable[Job], max_workers: int, pool: WorkerPool
) -> list[T]:
    """On an error or Ctrl-C, cancel the remaining jobs and kill the running ones."""
    threads = ThreadPoolExecutor(max_workers)
    try:
        futures = [threads.submit(function, job) for job in jobs]
        return [future.result() for future in as_completed(futures)]
    except BaseException:
        pool.stop_workers()
        raise
    finally:
        threads.shutdown(cancel_futures=True)
