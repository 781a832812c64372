"""Executing a job within its limits, and converting every outcome to a result."""

import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

from osabench.execution.job import Job
from osabench.execution.limits import limit_memory
from osabench.execution.stages import STAGES
from osabench.registry import Registry
from osabench.results.schema import Status
from osabench.runs.device_lock import acquire_device
from osabench.runs.provenance import add_provenance, get_hardware, mark_unsuccessful
from osabench.source import is_library_file
from osabench.tasks import select_task
from osabench.tasks.base import TaskContext
from osabench.utils.devices import select_device, use_one_thread
from osabench.utils.errors import ContractError, DeviceBusyError, DivergenceError, InputError


def execute_job(request: str, send: Callable[..., None], wait_for_turn: Callable[[], None]) -> None:
    """Send "progress" events, then a "result", or a "stop" that ends the whole command.

    An interleaved job sends "busy" instead if the others may be what keeps it from the GPU.
    """
    job = Job.model_validate_json(request)
    is_check, device = job.stage == "check", torch.device("cpu")
    limit_mb = job.protocol.budget.memory_mb if job.stage in ("train", "time") else None

    if job.uses_one_core:
        use_one_thread()

    def send_failure(status: Status, error: str) -> None:
        result = mark_unsuccessful(add_provenance(job.result, device, None), status, error)
        send("result", result.model_dump(mode="json"))

    def exit_over_budget() -> None:
        error = f"memory use on {device} exceeds budget.memory_mb={limit_mb:g} (--max-vram)"
        send_failure("over-budget", error)
        os._exit(0)

    try:
        registry = Registry(job.plugins)
        registry.import_reads = job.import_reads
        model = registry.resolve_model(job.result.model)
        if model.uses_gpu and not is_check:
            device = select_device(job.device)
        source_digest = registry.compute_source_digest(model, job.data_files)
        if source_digest != job.result.provenance.source_digest:
            return send_failure("failed", "its source changed after the command started")
        with ExitStack() as memory_limit, ExitStack() as device_lock:
            progress = partial(send, "progress")

            def take_turn() -> None:
                wait_for_turn()
                on_wait, retries = partial(progress, "waiting", 0), not job.is_interleaved
                lock = acquire_device(device, job.uses_one_core, on_wait, retries=retries)
                device_lock.enter_context(lock)

            def yield_device() -> None:
                if job.is_interleaved:
                    device_lock.close()
                    take_turn()

            if not is_check:
                take_turn()
            if limit_mb:
                memory_limit.enter_context(limit_memory(device, limit_mb, exit_over_budget))
            output_directory = job.path and job.path.parents[1]
            run = registry, model, job.protocol, job.result.seed, job.inputs, output_directory
            context = TaskContext(*run, device, get_hardware(device), progress, yield_device)
            result = STAGES[job.stage](job, select_task(job.protocol), context)
        send("result", result.model_dump(mode="json"))
    except DivergenceError as error:
        send_failure("diverged", str(error))
    except ContractError as error:
        send_failure("failed", f"it violates the contract. {error}")
    except Exception as error:
        if isinstance(error, InputError) and not _is_raised_in_plugin(error):
            return send("stop", str(error))
        traceback.print_exc()
        if job.is_interleaved and isinstance(error, DeviceBusyError | torch.OutOfMemoryError):
            return send("busy")
        send_failure("failed", f"{type(error).__name__}: {error}")


def _is_raised_in_plugin(error: Exception) -> bool:
    names = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
    return not all(name.startswith("<") or is_library_file(Path(name)) for name in names)
