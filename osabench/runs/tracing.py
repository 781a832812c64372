"""Source digests that include the files which a model reads when it is imported or constructed.

The reads are traced in a new process, since a module that is already imported reads nothing.
"""

import ast
import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from osabench.core.protocol import Protocol
from osabench.registry import Registry
from osabench.runs.identity import list_protocol_components
from osabench.source import is_library_file, read_source
from osabench.utils.timeout import get_progress_timeout

SYSTEM_DIRECTORIES = ("/dev/", "/etc/", "/proc/", "/sys/")
NATIVE_SUFFIXES = (".safetensors", ".h5", ".hdf5", ".onnx", ".parquet")
"""Native code opens these without an audit event, so they are found by name in the source."""


class ModelSource(NamedTuple):
    digest: str
    data_files: list[Path]


def trace_model_sources(
    registry: Registry, specs: Sequence[str], protocol: Protocol
) -> dict[str, ModelSource]:
    sources = {
        spec: ModelSource(source_digest, list(map(Path, files)))
        for spec, source_digest, files in _run_tracer(registry, specs, [], protocol)
    }
    # A model that crashed or hung there also fails its checks, which report the cause.
    return {
        spec: sources.get(spec)
        or ModelSource(registry.compute_source_digest(registry.resolve_model(spec)), [])
        for spec in specs
    }


def trace_import_reads(registry: Registry, protocol: Protocol) -> dict[Path, list[Path]]:
    """Return what each source file of the protocol's reader, tracks and metrics reads."""
    components = [registry.resolve_component(*key) for key in list_protocol_components(protocol)]
    sources = list(map(str, registry.find_sources(components)))
    rows = _run_tracer(registry, [], sources, protocol) if sources else []
    return {Path(source): list(map(Path, files)) for source, files in rows}


def _run_tracer(
    registry: Registry, specs: Sequence[str], sources: Sequence[str], protocol: Protocol
) -> list[Any]:
    texts = {str(path): text for path, text in registry.texts.items()}
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps([texts, specs, sources, protocol.model_dump(mode="json")]),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    return list(map(json.loads, process.stdout.splitlines()))


class _ReadTracer:
    """An audit hook that records which source files were on the stack when a file was read."""

    def __init__(self) -> None:
        self.reads: list[tuple[str, list[tuple[str, str]]]] = []

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            if not isinstance(arguments[0], int) and not str(arguments[0]).endswith(".pyc"):
                self._record_read(os.fsdecode(arguments[0]))
        elif event == "exec" and hasattr(arguments[0], "co_filename"):
            self._record_read(arguments[0].co_filename)

    def _record_read(self, name: str) -> None:
        frame: FrameType | None = sys._getframe()
        stack = []
        while frame:
            stack.append((frame.f_code.co_filename, frame.f_code.co_name))
            frame = frame.f_back
        self.reads.append((os.path.abspath(name), stack))  # noqa: PTH100

    def find_files(self, source_files: set[Path]) -> Iterator[Path]:
        """Yield what `source_files` read, but not what a library read while being imported."""
        reads = list(self.reads)
        names = {name for _, stack in reads for name, _ in stack}
        own_names = {name for name in names if Path(name).resolve() in source_files}
        for name, stack in reads:
            depth = next((i for i, (caller, _) in enumerate(stack) if caller in own_names), None)
            if depth is None or name.startswith(SYSTEM_DIRECTORIES):
                continue
            imported = [Path(caller) for caller, scope in stack[:depth] if scope == "<module>"]
            if not any(map(is_library_file, [Path(name), *imported])):
                yield Path(name)


def _find_named_files(registry: Registry, files: set[Path], settings: Any) -> Iterator[Path]:
    for file in files:
        with suppress(SyntaxError, ValueError):
            nodes = ast.walk(ast.parse(registry.texts.get(file) or read_source(file)))
            constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
            for name in map(str, [*constants, *settings.values()]):
                if name.endswith(NATIVE_SUFFIXES):
                    yield from (file.parent / name, Path(name))


def _find_data_files(
    registry: Registry, sources: set[Path], settings: Any, tracer: _ReadTracer
) -> list[Path]:
    candidates = {*tracer.find_files(sources), *_find_named_files(registry, sources, settings)}
    # Importing a submodule runs its package's __init__.py only if no other plugin did so before.
    return sorted(
        path.absolute()
        for path in candidates
        if path.is_file() and path.name != "__init__.py" and path.resolve() not in sources
    )


def _trace_model(registry: Registry, spec: str, protocol: Protocol, tracer: _ReadTracer) -> str:
    model = registry.resolve_model(spec)
    with suppress(Exception):
        model.measure_footprint(protocol)
    data_files = _find_data_files(registry, registry.find_sources(model), model.settings, tracer)
    source_digest = registry.compute_source_digest(model, data_files)
    return json.dumps([spec, source_digest, list(map(str, data_files))])


def main() -> None:
    # What a plugin prints goes to standard error.
    output = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    texts, specs, sources, protocol = json.load(sys.stdin)
    sys.addaudithook(tracer := _ReadTracer())
    registry = Registry({Path(name): text for name, text in texts.items()})
    for key in list_protocol_components(Protocol(**protocol)) if sources else []:
        registry.resolve_component(*key)
    for source in sources:
        files = _find_data_files(registry, {Path(source)}, {}, tracer)
        print(json.dumps([source, list(map(str, files))]), file=output)
    for spec in specs:
        # One child per model, so that no model's cache or crash affects another.
        if child_pid := os.fork():
            os.waitpid(child_pid, 0)
            continue
        try:
            signal.alarm(math.ceil(get_progress_timeout(is_check=True)))
            print(_trace_model(registry, spec, Protocol(**protocol), tracer), file=output)
        finally:
            os._exit(0)
    os._exit(0)


if __name__ == "__main__":
    main()
