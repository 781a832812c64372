"""Starting worker processes, receiving their events, and stopping them."""

import json
import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from osabench.execution.fork_server import ForkServer, WorkerProcess
from osabench.execution.job import Job
from osabench.execution.worker import CHECKPOINT_SIGNAL
from osabench.results.schema import Result
from osabench.runs.provenance import mark_unsuccessful
from osabench.utils.errors import DeviceBusyError, InputError
from osabench.utils.progress import ProgressCallback
from osabench.utils.timeout import TIMEOUT_VARIABLE, get_progress_timeout

log = logging.getLogger(__name__)

MAX_INTERLEAVED_WORKERS = 12
"""Interleaved workers all stay in memory."""
POLL_SECONDS = 0.1


class WorkerPool:
    def __init__(self, progress: ProgressCallback) -> None:
        self.progress = progress
        self._processes: set[WorkerProcess] = set()
        self._unsaved: set[WorkerProcess] = set()
        self._is_stopped = False
        # It imports torch while the command prepares its data.
        self._server = ForkServer()
        self._server_lock = threading.Lock()
        self._warnings: set[tuple[str, str]] = set()

    def close(self) -> None:
        self._server.close()

    def run_job(self, job: Job) -> Result:
        return self.run_interleaved([job])[0]

    def run_interleaved(self, jobs: Sequence[Job]) -> list[Result]:
        """Run each job in its own process, which isolates its time and memory.

        One process works at a time. When it yields the device, the next one continues.
        """
        if len(jobs) > MAX_INTERLEAVED_WORKERS:
            half = len(jobs) // 2
            return self.run_interleaved(jobs[:half]) + self.run_interleaved(jobs[half:])
        try:
            return self._run_in_turns([job.replace(is_interleaved=len(jobs) > 1) for job in jobs])
        except DeviceBusyError:
            log.warning("The GPU cannot hold all models at once, so they run one after another.")
            return list(map(self.run_job, jobs))

    def save_checkpoints(self, timeout: float) -> None:
        """Wait until each worker has saved a checkpoint after its current step, or has ended."""
        self._unsaved, deadline = set(self._processes), time.monotonic() + timeout
        for process in list(self._unsaved):
            process.send_signal(CHECKPOINT_SIGNAL)
        while self._unsaved & self._processes and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def _run_in_turns(self, jobs: Sequence[Job]) -> list[Result]:
        results: dict[int, Result] = {}
        with ExitStack() as stack:
            workers = (stack.enter_context(closing(self._run_worker(job))) for job in jobs)
            queue = deque(enumerate(workers))
            while queue:
                job_index, worker = queue.popleft()
                try:
                    next(worker)
                    queue.append((job_index, worker))
                except StopIteration as stop:
                    results[job_index] = stop.value
        return [results[job_index] for job_index in range(len(jobs))]

    def stop_workers(self) -> None:
        self._is_stopped = True
        for process in list(self._processes):
            process.kill()

    def _run_worker(self, job: Job) -> Generator[None, None, Result]:
        log_path = job.directory.log if job.path else Path(os.devnull)
        if not log_path.exists():
            log_path.touch(0o600)
        with log_path.open("a") as log_file, self._server_lock:
            is_cpu_job = job.stage == "check" or job.device == "cpu"
            process = self._server.start_worker(log_file, "fork" if is_cpu_job else "exec")
        self._processes.add(process)
        try:
            result = None if self._is_stopped else (yield from self._read_events(process, job))
        finally:
            self._processes.discard(process)
            process.close()
        if self._is_stopped or result is None:
            raise CancelledError
        return result

    def _read_events(self, process: WorkerProcess, job: Job) -> Generator[None, None, Result]:
        label = f"{job.title}: {'checking' if job.stage == 'check' else 'starting'}"
        self.progress(label, 0)
        cause = "it was killed"
        timeout = get_progress_timeout(is_check=job.stage == "check")
        if job.stage == "train":
            # A model need not report progress within its time budget.
            timeout += job.protocol.budget.seconds or 0
        process.set_timeout(timeout)
        try:
            process.send_line(job.model_dump_json())
            yield
            for line in process.events:
                match _parse_event(line):
                    case ["turn"]:
                        yield
                        process.send_line("")
                    case ["progress", stage, fraction]:
                        previous_label, label = label, f"{job.title}: {stage}"
                        if previous_label != label:
                            self.progress(previous_label, None)
                        self.progress(label, fraction)
                    case ["warning", message] if (job.title, message) not in self._warnings:
                        self._warnings.add((job.title, message))
                        log.warning("%s: %s", job.title, message)
                    case ["saved"]:
                        self._unsaved.discard(process)
                    case ["busy"]:
                        raise DeviceBusyError
                    case ["stop", message]:
                        raise InputError(message)
                    case ["result", result]:
                        return Result.model_validate(result)
                    case ["exit", status]:
                        cause = _describe_exit(status)
                        break
        except TimeoutError:
            process.abort()
            error = f"it made no progress for {timeout:g} s ({TIMEOUT_VARIABLE})"
            return mark_unsuccessful(job.result, "failed", error)
        except ConnectionResetError:
            pass
        finally:
            self.progress(label, None)
        return mark_unsuccessful(job.result, "failed", f"its process died: {cause}")


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    hint = ", perhaps for lack of RAM" * (status == -signal.SIGKILL)
    return f"{signal.strsignal(-status)}{hint}"


def _parse_event(line: str) -> Any:
    """Return None for the incomplete line that a killed worker can leave."""
    try:
        return json.loads(line)
    except ValueError:
        return None
