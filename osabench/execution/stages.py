"""The stages of a run, as a worker executes them. The task supplies the training and scores."""

import time
from dataclasses import replace

from osabench.execution.job import Job
from osabench.results.curves import downsample_curve
from osabench.results.schema import MemoryUse, Result, Train
from osabench.runs.provenance import add_provenance
from osabench.runs.scalar_log import open_scalar_log
from osabench.runs.training_record import (
    TrainingRecord,
    register_hardware,
    reuse_training,
    save_training,
)
from osabench.tasks.base import Task, TaskContext
from osabench.utils.devices import get_memory_kind, get_peak_memory_mb, get_peak_reserved_mb
from osabench.utils.errors import require_passed_checks
from osabench.utils.weights import load_tensors


def run_check_stage(job: Job, task: Task, context: TaskContext) -> Result:
    require_passed_checks(context.model.run_checks(job.protocol, quick=True))
    return job.result


def run_shared_stage(job: Job, task: Task, context: TaskContext) -> Result:
    assert job.result.split
    task.run_shared_stage(context, job.result.split)
    return job.result


def run_training_stage(job: Job, task: Task, context: TaskContext) -> Result:
    context = replace(context, saves_masks=job.saves_masks)
    if not job.uses_tensorboard:
        return _train_and_score(job, task, context)
    with open_scalar_log(job.directory.path) as log_scalar:
        result = _train_and_score(job, task, replace(context, log_scalar=log_scalar))
        assert result.train and result.score is not None
        for name, score in ({"score": result.score} | result.tracks).items():
            log_scalar(f"{result.split}/{name}", score, result.train.steps or 0)
    return result


def _train_and_score(job: Job, task: Task, context: TaskContext) -> Result:
    """Train, unless the weights exist already, and score the weights as they were stored."""
    directory, planned = job.directory, job.result.provenance
    record = reuse_training(directory, planned.training_digest) or _train_weights(
        job, task, context
    )
    directory.checkpoint.unlink(missing_ok=True)
    directory.checkpoint_hardware.unlink(missing_ok=True)

    assert job.result.split and record.provenance
    start_time, trainer = time.perf_counter(), record.provenance
    scores = task.score_model(context, load_tensors(directory.weights), job.result.split)
    directory.save_files(scores.files)
    result = job.result.replace(**scores.fields)
    losses = {
        "loss": list(enumerate(record.losses, 1)),
        "validation_loss": record.validation_losses,
    }
    return result.replace(
        train=record.train.model_copy(update={"scoring_seconds": time.perf_counter() - start_time}),
        memory=MemoryUse(
            kind=record.memory_kind,
            train_peak_mb=record.peak_mb,
            train_reserved_mb=record.reserved_mb,
            state_bytes=scores.state_bytes,
        ),
        curves=result.curves | {name: downsample_curve(c) for name, c in losses.items() if c},
    ).replace_provenance(
        versions=trainer.versions,
        hardware=trainer.hardware,
        precision=trainer.precision or scores.precision,
        resumed_from=trainer.resumed_from,
        encoder_digest=trainer.encoder_digest,
        training_mode=trainer.training_mode,
        scored_on=None if context.hardware == trainer.hardware else context.hardware,
    )


def _train_weights(job: Job, task: Task, context: TaskContext) -> TrainingRecord:
    is_timed = bool(job.protocol.budget.seconds)
    resumed_from = register_hardware(job.directory, context.hardware, is_timed)
    start_time = time.perf_counter()
    trained = task.train_model(context, job.directory.checkpoint)
    elapsed_seconds = time.perf_counter() - start_time
    result = add_provenance(job.result, context.device, trained.precision)
    record = TrainingRecord(
        train=Train(
            steps=trained.steps,
            seconds=trained.seconds,
            off_clock_seconds=max(0, elapsed_seconds - trained.seconds + trained.resumed),
            caching_seconds=job.caching_seconds,
            init_digest=trained.init_digest,
            data_digest=trained.data_digest,
            shared_seconds=trained.shared_seconds,
            is_single_threaded=job.is_single_threaded,
        ),
        peak_mb=get_peak_memory_mb(context.device),
        reserved_mb=get_peak_reserved_mb(context.device),
        losses=trained.losses,
        validation_losses=trained.validation_losses,
        memory_kind=get_memory_kind(context.device),
        provenance=result.replace_provenance(
            resumed_from=resumed_from,
            encoder_digest=trained.encoder_digest,
            training_mode=trained.mode,
        ).provenance,
        fingerprints=job.fingerprints,
        data_files=job.data_files,
    )
    save_training(job.directory, record, trained.weights)
    return record


def run_timing_stage(job: Job, task: Task, context: TaskContext) -> Result:
    speed, memory, precision = task.time_model(
        context, load_tensors(job.directory.weights) if job.path else None, job.runtime
    )
    result = job.result if job.path else add_provenance(job.result, context.device, precision)
    return result.replace(speed=speed, memory=memory)


STAGES = {
    "check": run_check_stage,
    "shared": run_shared_stage,
    "train": run_training_stage,
    "time": run_timing_stage,
}
