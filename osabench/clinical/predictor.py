"""The model that `predict` runs: a trained run, or an exported file, which needs no torch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from osabench.core.clip import Pixels
from osabench.core.protocol import Protocol
from osabench.data.cache import get_cache_directory
from osabench.data.device_slots import list_cpu_slots, lock_slots
from osabench.export.exported_file import is_exported_file, open_exported_file
from osabench.utils.files import is_writable
from osabench.utils.progress import ProgressCallback


class Predictor(NamedTuple):
    name: str
    protocol: Protocol
    stream_masks: Callable[[Iterable[Pixels]], Iterator[Pixels]]


@contextmanager
def open_predictor(
    path: Path, plugins: Iterable[Path], device: str, progress: ProgressCallback
) -> Iterator[Predictor]:
    """Load the model, and lock its device."""
    name = path.resolve().name
    if not is_exported_file(path):
        from osabench.runs.run import open_run

        run = open_run(path, plugins, device)
        with run.lock_device(progress):
            yield Predictor(name, run.protocol, run.segmenter.stream_masks)
        return
    file, label = open_exported_file(path, device), "waiting for the device"
    with ExitStack() as stack:
        if is_writable(get_cache_directory()):
            stack.enter_context(lock_slots(list_cpu_slots(), False, partial(progress, label, 0)))
            progress(label, None)
        yield Predictor(name, file.metadata.protocol, file.stream_masks)
