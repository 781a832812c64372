"""What a Slurm job runs on its node."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from osabench.execution.pool import WorkerPool
from osabench.utils.errors import InputError
from osabench.utils.progress import ignore_progress

CHECKPOINT_TIMEOUT_SECONDS = 20
"""Below the 30 s that Slurm allows by default between pre-empting a job and killing it."""
GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"

type TaskFunction = Callable[[WorkerPool], None]


class ArrayTask:
    def __init__(self, function: TaskFunction) -> None:
        self._function, self._visible_gpus = function, os.environ.get(GPU_VARIABLE)
        self._pool: WorkerPool | None = None

    def __call__(self) -> str | None:
        """Return the message of an InputError, for the command to show."""
        # submitit's local executor hides every GPU.
        if os.environ.get("SUBMITIT_EXECUTOR") == "local":
            os.environ.pop(GPU_VARIABLE, None)
            if self._visible_gpus is not None:
                os.environ[GPU_VARIABLE] = self._visible_gpus
        self._pool, outcome = WorkerPool(ignore_progress), Future[None]()

        def run_function(pool: WorkerPool) -> None:
            try:
                outcome.set_result(self._function(pool))
            except BaseException as error:
                outcome.set_exception(error)

        with closing(self._pool):
            # In a thread, since `checkpoint` blocks the main one, as a signal handler.
            threading.Thread(target=run_function, args=[self._pool], daemon=True).start()
            try:
                outcome.result()
            except InputError as error:
                return str(error)
        return None

    def checkpoint(self) -> Any:
        """Called by submitit on Slurm's warning signal, before it requeues the job."""
        from submitit.helpers import DelayedSubmission

        if self._pool:
            self._pool.save_checkpoints(CHECKPOINT_TIMEOUT_SECONDS)
        return DelayedSubmission(ArrayTask(self._function))
