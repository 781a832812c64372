"""The commands as functions, for scripts and notebooks."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osabench.comparison import Comparison, create_comparison
from osabench.config import load_protocol, parse_budget
from osabench.core.clip import Split
from osabench.core.memory import Dims, Memory, NullMemory
from osabench.core.model import Model
from osabench.execution import scheduler
from osabench.execution.job import Job
from osabench.execution.planning import describe_devices, plan_jobs
from osabench.execution.pool import WorkerPool
from osabench.execution.slurm import create_slurm_executor, describe_resources, run_on_slurm
from osabench.export.exported_file import is_exported_file, open_exported_file
from osabench.export.runtime import import_onnxruntime
from osabench.recurrent_model import RecurrentModel
from osabench.registry import Registry
from osabench.report.progress import show_progress
from osabench.results.schema import Result
from osabench.runs.exported_run import ExportedRun
from osabench.runs.identity import create_empty_result
from osabench.runs.reevaluation import evaluate_run, load_evaluation_protocol
from osabench.runs.run import Run, open_run
from osabench.runs.scalar_log import require_tensorboard
from osabench.tasks.base import DataRequest
from osabench.utils.devices import select_device
from osabench.utils.errors import InputError, create_name_error, require_passed_checks

if TYPE_CHECKING:
    from osabench.runs.exporting import Export

MAX_SEEDS = 1000
RUNTIMES = ("torch", "onnx", "onnx-int8")
type Paths = str | Path | Iterable[str | Path]


def run(
    models: str | Sequence[str],
    protocol: str | Path = "phantom",
    *,
    data: str | Path | None = None,
    seeds: int = 1,
    split: str = "test",
    budget: int | str | None = None,
    max_vram: str | None = None,
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    plugins: Paths = (),
    out: str | Path = "runs",
    slurm: Mapping[str, Any] | None = None,
    retime: bool = False,
    timing: bool = True,
    save_masks: bool = False,
    tensorboard: bool = False,
) -> Comparison:
    """Train, score and time models. Finished runs are reused, and interrupted ones resume."""
    if not (isinstance(seeds, Integral) and 1 <= seeds <= MAX_SEEDS):
        raise InputError(f"--seeds takes a count from 1 to {MAX_SEEDS}, not {seeds!r}.")
    out, scored_split = Path(out).expanduser(), _parse_split(split)
    settings = load_protocol(protocol, {**(overrides or {}), **parse_budget(budget, max_vram)})
    if save_masks and settings.task == "recall":
        raise InputError(f"{settings.name} predicts no masks: omit --save-masks.")
    if tensorboard:
        require_tensorboard()
    registry = Registry(list_paths(plugins))
    resolved_models = resolve_models(registry, models)
    executor = None if slurm is None else create_slurm_executor(slurm, out / "slurm")
    devices = _split_names(device) or ["auto"]
    if executor is None:
        devices = list(dict.fromkeys(str(select_device(name)) for name in devices))
    elif len(devices) != 1:
        raise InputError("With --slurm, each job has its own device: omit --device.")

    def describe_hardware(model: Model) -> object:
        return describe_devices(devices, model) if slurm is None else describe_resources(slurm)

    with show_progress() as progress, closing(WorkerPool(progress)) as pool:
        splits: list[Split] = ["train", "val", scored_split]
        request = DataRequest(registry, settings, _expand_path(data), splits, progress)
        jobs = plan_jobs(request, resolved_models, seeds, out, describe_hardware)
        jobs = jobs if timing else [job.replace(has_timing_stage=False) for job in jobs]
        jobs = [job.replace(saves_masks=save_masks, uses_tensorboard=tensorboard) for job in jobs]
        valid_jobs = scheduler.check_job_models(jobs, pool)
        if executor is None:
            scheduler.run_on_devices(devices, valid_jobs, pool, retime)
        else:
            run_on_slurm(executor, [j.replace(device=devices[0]) for j in valid_jobs], pool, retime)
    files = tuple(registry.texts)
    runs = [Run(job.directory.path, scheduler.load_final_result(job), files) for job in jobs]
    return create_comparison(runs)


def load(run_dir: str | Path, *, plugins: Paths = (), device: str = "auto") -> Run:
    """Open a run or its ONNX file. Only installed packages and `plugins` are executed."""
    if is_exported_file(path := Path(run_dir).expanduser()):
        return ExportedRun(open_exported_file(path, device), tuple(list_paths(plugins)))
    return open_run(run_dir, list_paths(plugins), device)


def export_model(
    run_dir: str | Path,
    out: str | Path,
    *,
    data: str | Path | None = None,
    int8: bool = False,
    plugins: Paths = (),
) -> "Export":
    """Write a run's streaming step to `out`, unless it scores differently on validation data."""
    from osabench.runs.exporting import export_run

    if not is_exported_file(path := Path(out).expanduser()):
        raise InputError(f"--out takes a file name that ends in .onnx, not {out}.")
    trained = open_run(run_dir, list_paths(plugins), "cpu")
    with show_progress() as progress, trained.lock_device(progress):
        splits: list[Split] = ["train", "val"]
        request = DataRequest(
            trained.registry, trained.protocol, _expand_path(data), splits, progress
        )
        return export_run(trained, request, path, "onnx-int8" if int8 else "onnx")


def evaluate(
    run_dir: str | Path,
    protocol: str | Path | None = None,
    *,
    data: str | Path | None = None,
    split: str = "test",
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    plugins: Paths = (),
    out: str | Path = "runs",
    save_masks: bool = False,
) -> Comparison:
    """Score a trained run on a protocol, by default its own, at the size that it was trained at."""
    trained = load(run_dir, plugins=plugins, device=device)
    splits, overrides = [_parse_split(split)], overrides or {}
    settings = load_evaluation_protocol(trained, protocol, overrides)
    with show_progress() as progress:
        request = DataRequest(trained.registry, settings, _expand_path(data), splits, progress)
        evaluation = evaluate_run(trained, request, overrides, Path(out).expanduser(), save_masks)
    return create_comparison([evaluation])


def score(
    mask_dir: str | Path,
    name: str,
    protocol: str | Path = "phantom",
    *,
    data: str | Path | None = None,
    split: str = "test",
    overrides: Mapping[str, Any] | None = None,
    plugins: Paths = (),
    out: str | Path = "runs",
) -> Comparison:
    """Score the masks of another tool, as a result that stands beside the protocol's runs."""
    # It imports SciPy and the decoders, which the other commands do not need.
    from osabench.runs.external import score_masks

    settings, registry = load_protocol(protocol, overrides), Registry(list_paths(plugins))
    splits: list[Split] = ["train", "val", _parse_split(split)]
    with show_progress() as progress:
        request = DataRequest(registry, settings, _expand_path(data), splits, progress)
        scored = score_masks(Path(mask_dir).expanduser(), name, request, Path(out).expanduser())
    return create_comparison([scored])


def speed(
    models: str | Sequence[str],
    size: int = 256,
    *,
    compiled: bool = False,
    runtime: str | Sequence[str] = "torch",
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    plugins: Paths = (),
) -> list[Result]:
    """Time untrained models, in interleaved rounds."""
    settings = load_protocol("phantom", {"data.size": size, **(overrides or {})})
    if unknown := {*(runtimes := _split_names(runtime) or ["torch"])} - {*RUNTIMES}:
        raise create_name_error("runtime", min(unknown), RUNTIMES)
    if runtimes != ["torch"]:
        if device not in ("auto", "cpu"):
            raise InputError(f"ONNX Runtime is timed on the CPU, not on {device}: omit --device.")
        import_onnxruntime()
        device = "cpu"
    if compiled and "torch" not in runtimes:
        raise InputError("--compile applies only to --runtime torch.")
    registry, device = Registry(list_paths(plugins)), str(select_device(device))
    create_job = partial(Job, stage="time", protocol=settings, plugins=registry.texts)
    jobs = []
    for model in resolve_models(registry, models):
        source_digest = registry.compute_source_digest(model)
        result = create_empty_result(registry, model, source_digest, settings)
        for name in runtimes:
            variant = "compiled" if compiled and name == "torch" else name
            jobs.append(create_job(result=result, device=device, runtime=variant))
    with show_progress() as progress, closing(WorkerPool(progress)) as pool:
        return pool.run_interleaved(jobs)


def create_memory(model: str, dims: Dims | None = None, *, plugins: Paths = ()) -> Memory:
    """Construct the untrained memory of a model, given as "NAME:option=value"."""
    return Registry(list_paths(plugins)).resolve_model(model).create_memory(dims or Dims())


def run_checks(target: str | Path, plugins: Paths = ()) -> dict[str, dict[str, str | None]]:
    """Return each check's error message or None, for named models or those of a plugin file."""
    if str(target).endswith(".py"):
        registry = Registry([target, *list_paths(plugins)])
        origin = str(next(iter(registry.texts)))
        if not (plugin := next((p for p in registry.plugins if p.origin == origin), None)):
            raise InputError(f"{target} cannot be checked until it loads.")
        models = list(map(registry.resolve_model, plugin.get_components("model")))
        # An enhancer is checked with a memory that does nothing.
        enhancers, base_model = plugin.get_components("enhancer"), RecurrentModel("", NullMemory)
        for name in enhancers:
            settings = base_model.settings | {"enhancer": name}
            models.append(base_model.configure(f"enhancer={name}", settings, enhancers))
        if not models:
            raise InputError(f"{target} has no model or enhancer to check.")
    else:
        models = resolve_models(Registry(list_paths(plugins)), str(target))
    protocol = load_protocol("phantom")
    return {model.name: model.run_checks(protocol, quick=False) for model in models}


def check(target: str | Path, *, plugins: Paths = ()) -> None:
    """Raise an AssertionError unless a model, or each one in a plugin file, passes all checks."""
    results = run_checks(target, plugins).items()
    require_passed_checks(
        {f"{model}: {name}": error for model, errors in results for name, error in errors.items()}
    )


def _split_names(names: str | Sequence[str]) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return list(dict.fromkeys(filter(None, (part.strip() for part in parts))))


def resolve_models(registry: Registry, specs: str | Sequence[str]) -> list[Model]:
    if not (names := _split_names(specs)):
        raise InputError(f"Name at least one model: {', '.join(registry.list_names())}.")
    return list(map(registry.resolve_model, names))


def list_paths(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _expand_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _parse_split(name: str) -> Split:
    if name not in ("val", "test"):
        raise InputError(f"--split takes val or test, not {name!r}.")
    return "val" if name == "val" else "test"
