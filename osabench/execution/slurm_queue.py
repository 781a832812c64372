"""Submitting a job array, and waiting for it with few requests to Slurm's controller."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from osabench.execution.slurm_task import ArrayTask, TaskFunction
from osabench.utils.errors import InputError
from osabench.utils.progress import ProgressCallback

FILE_POLL_SECONDS = 2
QUEUE_POLL_SECONDS = 60
"""The queue is needed only to notice tasks that ended without writing their outcome."""


class TaskOutcome(NamedTuple):
    log: Path
    input_error: str | None


def run_array(
    executor: Any, functions: Sequence[TaskFunction], progress: ProgressCallback
) -> list[TaskOutcome]:
    if not functions:
        return []
    # The pickled jobs contain patient ids.
    executor.folder.mkdir(parents=True, exist_ok=True)
    executor.folder.chmod(0o700)
    try:
        tasks = executor.submit_array(list(map(ArrayTask, functions)))
    except RuntimeError as error:
        raise InputError(f"Slurm refused the jobs: {error}") from error
    array = _SlurmArray(executor, tasks) if executor.name() == "slurm" else _LocalArray(tasks)
    label = f"Slurm job {tasks[0].job_id.partition('_')[0]}"
    try:
        while unfinished_count := array.count_unfinished():
            progress(label, 1 - unfinished_count / len(tasks))
            time.sleep(FILE_POLL_SECONDS)
    except KeyboardInterrupt:
        array.cancel()
        raise
    progress(label, None)
    return list(map(_read_outcome, tasks))


def _read_outcome(task: Any) -> TaskOutcome:
    from submitit.core.utils import pickle_load

    path = task.paths.result_pickle
    status, value = pickle_load(path) if path.exists() else (None, None)
    return TaskOutcome(task.paths.stderr, value if status == "success" else None)


class _LocalArray:
    def __init__(self, tasks: Sequence[Any]) -> None:
        self._tasks = tasks

    def count_unfinished(self) -> int:
        return sum(not task.done() for task in self._tasks)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel(check=False)


class _SlurmArray:
    """submitit's own methods ignore `clusters`, and query sacct, which needs accounting."""

    def __init__(self, executor: Any, tasks: Sequence[Any]) -> None:
        self._id, self._directory = tasks[0].job_id.partition("_")[0], executor.folder
        self._outcome_paths = {task.paths.result_pickle for task in tasks}
        # Another cluster may have used the same job id.
        for path in self._outcome_paths:
            path.unlink(missing_ok=True)
        cluster = executor.parameters["additional_parameters"].get("clusters")
        self._options = [f"--clusters={cluster}"] if cluster else []
        self._query_time = time.monotonic()

    def count_unfinished(self) -> int:
        if time.monotonic() - self._query_time >= QUEUE_POLL_SECONDS:
            self._query_time = time.monotonic()
            if not self._is_queued():
                return 0
        return len(self._outcome_paths.difference(self._directory.iterdir()))

    def cancel(self) -> None:
        self._run_command("scancel", self._id)

    def _is_queued(self) -> bool:
        process = self._run_command("squeue", "--noheader", "--format=%F", f"--jobs={self._id}")
        if process.returncode:
            # Any other error, such as a busy controller, says nothing about the jobs.
            return "Invalid job id" not in process.stderr
        # With --clusters, there is also a line "CLUSTER: NAME".
        return bool(re.search(rf"^\s*{self._id}\b", process.stdout, re.MULTILINE))

    def _run_command(self, name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Variables such as SQUEUE_STATES would filter the jobs.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(name.upper())}
        command = [name, *self._options, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=environment)
