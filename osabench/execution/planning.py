"""From a command's models and protocol to jobs with their run directories."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from osabench.core.model import Model
from osabench.execution.job import Job
from osabench.runs.directory import RunDirectory
from osabench.runs.identity import compute_training_digest, create_empty_result, list_protocol_files
from osabench.runs.provenance import get_hardware
from osabench.runs.tracing import trace_import_reads, trace_model_sources
from osabench.tasks import select_task
from osabench.tasks.base import DataRequest
from osabench.utils.devices import select_device
from osabench.utils.errors import InputError


def plan_jobs(
    request: DataRequest,
    models: Sequence[Model],
    seed_count: int,
    output_directory: Path,
    describe_hardware: Callable[[Model], object],
) -> list[Job]:
    """Order the jobs by seed, so that an interrupted command leaves complete comparisons."""
    registry, protocol, split = request.registry, request.protocol, request.splits[-1]
    task, protocol_files = select_task(protocol), list_protocol_files(registry, protocol)
    registry.import_reads = trace_import_reads(registry, protocol)
    with ThreadPoolExecutor(1) as pool:
        sources = pool.submit(trace_model_sources, registry, [m.name for m in models], protocol)
        data = task.prepare_data(request)
    jobs = []
    for model in models:
        source = sources.result()[model.name]
        files = [*protocol_files, *registry.list_plugin_files("model", model.name)]
        result = create_empty_result(registry, model, source.digest, protocol)
        hardware = describe_hardware(model) if protocol.budget.seconds else None
        result = result.replace(split=split, data=data.record).replace_provenance(
            training_digest=compute_training_digest(
                registry, result, protocol, data.training_digest, hardware
            )
        )
        job = Job(
            result=result,
            protocol=protocol,
            plugins=registry.texts,
            data_files=source.data_files,
            import_reads=registry.import_reads,
            inputs=data.inputs,
            fingerprints=data.fingerprints,
            caching_seconds=data.seconds,
            uses_backbone=model.uses_shared_encoder,
            has_shared_stage=task.has_shared_stage(protocol, model),
            has_timing_stage=task.has_timing_stage,
            is_single_threaded=task.is_single_threaded(protocol),
        )
        for seed in range(seed_count):
            directory = RunDirectory.from_result(result.replace(seed=seed), output_directory)
            directory.save_inputs(protocol, [(file, registry.texts[file]) for file in files])
            jobs.append(job.replace(result=result.replace(seed=seed), path=directory.path))
    return sorted(jobs, key=lambda job: job.result.seed)


def describe_devices(devices: Sequence[str], model: Model) -> str:
    """Name the one kind of hardware on which `model` would spend a time budget."""
    names = {
        str(get_hardware(select_device(name if model.uses_gpu else "cpu"))) for name in devices
    }
    if len(names) > 1:
        raise InputError(
            f"A time budget is not equal on {' and '.join(sorted(names))}. "
            "Give --device devices of one kind, or give --budget in steps."
        )
    return names.pop()
