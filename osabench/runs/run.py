"""A finished run, opened from its directory."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from osabench.config import merge_protocol
from osabench.core.clip import Pixels, Split
from osabench.core.memory import Memory
from osabench.core.model import Model, Segmenter
from osabench.core.protocol import BENCHMARK_VERSION, Protocol
from osabench.data.cache import get_cache_directory
from osabench.inference.memory_trace import MemoryTrace, get_memory, trace_memory
from osabench.registry import Registry
from osabench.results.schema import Result
from osabench.results.storage import load_result
from osabench.runs.device_lock import acquire_device
from osabench.runs.directory import RunDirectory
from osabench.runs.identity import create_empty_result
from osabench.runs.training_record import load_training_record
from osabench.utils.devices import initialize_device, select_device
from osabench.utils.errors import InputError
from osabench.utils.files import is_writable
from osabench.utils.progress import ProgressCallback
from osabench.utils.weights import load_tensors

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Run:
    """A result and its directory. The model's code and weights are loaded on first use."""

    path: Path
    result: Result
    plugins: tuple[str | Path, ...] = ()
    device: str = "auto"

    def __repr__(self) -> str:
        result = self.result
        outcome = repr(result.status) if result.score is None else f"score={result.score:.2f}"
        return f"Run(model={result.model!r}, seed={result.seed}, {outcome})"

    @property
    def cases(self) -> "pl.DataFrame":
        """A row per clip, frame and structure."""
        import polars as pl

        types = dict.fromkeys(["clip", "patient", "view", "phase", "structure"], pl.String)
        return pl.read_csv((self.path / "cases.csv").read_bytes(), schema_overrides=types)

    def segment(self, frames: Pixels) -> Pixels:
        """Grey uint8 frames [T, H, W] of one clip -> masks [T, H, W]."""
        return self.segmenter.segment(frames)

    @property
    def memory(self) -> Memory:
        """The trained memory that `trace_memory` runs, on whose submodules hooks can be set."""
        return get_memory(self.segmenter)

    def trace_memory(self, frames: Pixels) -> MemoryTrace:
        """Grey uint8 frames [T, H, W] of one clip -> the states, reads and diagnostics."""
        return trace_memory(self.segmenter, frames)

    @cached_property
    def protocol(self) -> Protocol:
        return self.create_protocol({})

    def create_protocol(self, overrides: Mapping[str, Any]) -> Protocol:
        record = self.result.protocol
        return merge_protocol([record.settings, {"name": record.name}, overrides], str(self.path))

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins)

    @cached_property
    def model(self) -> Model:
        name, trained = self.result.model, self.result.provenance
        copies = self._list_plugin_copies()
        remedy = (
            f"It was trained from {' and '.join(trained.plugin_files)}, and the run keeps a copy. "
            f"If you trust it, add: {' '.join(f'--plugin {copy}' for copy in copies)}"
            if trained.plugin_files
            else "Install the package that supplied it."
        )
        try:
            model = self.registry.resolve_model(name)
        except InputError as error:
            if self._contains_stored_code(self.registry.texts):
                raise
            raise InputError(f"{self.path} needs the model {name}. {remedy}\n({error})") from error
        record = load_training_record(RunDirectory(self.path))
        data_files = record.data_files if record else []
        if self.registry.compute_source_digest(model, data_files) != trained.source_digest:
            changed = f"The source of {name} has changed since {self.path} was trained."
            files = self.registry.find_sources(model)
            files.update(self.registry.list_plugin_files("model", name))
            if trained.plugin_files and not self._contains_stored_code(files):
                raise InputError(f"{changed} {remedy}")
            # Earlier benchmark versions computed this digest differently.
            if trained.benchmark_version == BENCHMARK_VERSION:
                log.warning("%s Its weights run in the current code.", changed)
        model.weights_version = trained.benchmark_version
        return model

    @cached_property
    def segmenter(self) -> Segmenter:
        return self.load_segmenter({})

    @property
    def weights_path(self) -> Path:
        return RunDirectory(self.path).weights

    @property
    def fingerprints(self) -> dict[Split, list[str]] | None:
        """Of the clips that it was trained and validated on."""
        record = load_training_record(RunDirectory(self.path))
        return record.fingerprints if record else None

    def create_empty_result(self, protocol: Protocol) -> Result:
        """Describe an evaluation of these weights on `protocol`."""
        source_digest = self.result.provenance.source_digest
        return create_empty_result(self.registry, self.model, source_digest, protocol)

    def require_weights(self) -> None:
        if self.result.status != "ok":
            raise InputError(
                f"{self.path} has no trained model: its status is {self.result.status}."
            )
        if self.result.protocol.is_recall:
            raise InputError(f"{self.path} is a recall run: it has a memory, but no network.")
        if self.result.provenance.is_external:
            raise InputError(f"{self.path} has the scores of supplied masks, but no model.")
        if self.result.trained_on:
            raise InputError(
                f"{self.path} is an evaluation. Name the directory of the trained run."
            )

    def load_segmenter(self, overrides: Mapping[str, Any]) -> Segmenter:
        self.require_weights()
        weights = load_tensors(self.weights_path)
        initialize_device(self._selected_device)
        return self.model.load(weights, self.create_protocol(overrides), self._selected_device)

    @contextmanager
    def lock_device(self, progress: ProgressCallback) -> Iterator[None]:
        """Wait until no other command uses the device, and keep the others from it."""
        self.require_weights()
        label = "waiting for the device"
        with ExitStack() as stack:
            # Without a writable cache, no other command can be running with it.
            if is_writable(get_cache_directory()):
                on_wait = partial(progress, label, 0)
                stack.enter_context(acquire_device(self._selected_device, False, on_wait))
                progress(label, None)
            yield

    @cached_property
    def _selected_device(self) -> torch.device:
        device = select_device(self.device)
        return device if self.model.uses_gpu else torch.device("cpu")

    def _list_plugin_copies(self) -> list[Path]:
        names = self.result.provenance.plugin_files
        return list(map(RunDirectory(self.path).get_plugin_copy, names))

    def _contains_stored_code(self, files: Iterable[Path]) -> bool:
        """Whether `files` include the code of each plugin file that the run was trained from."""
        stored = self.registry.digest_files(filter(Path.is_file, self._list_plugin_copies()))
        return bool(stored) and set(stored) <= set(self.registry.digest_files(files))


def open_run(path: str | Path, plugins: Iterable[str | Path] = (), device: str = "auto") -> Run:
    directory = RunDirectory(Path(path).expanduser())
    if not directory.result.is_file():
        nested = sorted(file.parent for file in directory.path.glob("**/result.json"))[:5]
        hint = f" Name one run, such as: {', '.join(map(str, nested))}" if nested else ""
        raise InputError(f"{path} is not a finished run: it has no result.json.{hint}")
    return Run(directory.path, load_result(directory.result), tuple(plugins), device)
