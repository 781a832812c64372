"""A run's TensorBoard log."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from osabench.utils.errors import InputError
from osabench.utils.progress import ScalarLogger

FLUSH_SECONDS = 2


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise InputError("--tensorboard needs its package: pip install tensorboard")


@contextmanager
def open_scalar_log(run_directory: Path) -> Iterator[ScalarLogger]:
    from torch.utils.tensorboard import SummaryWriter

    # Private like the run's other files. The names of event files contain the host name.
    (directory := run_directory / "tensorboard").mkdir(0o700, exist_ok=True)
    with SummaryWriter(directory, flush_secs=FLUSH_SECONDS) as writer:
        yield writer.add_scalar
