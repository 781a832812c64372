"""The interface between a task, which defines the stages of a run, and their execution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from osabench.core.clip import Split
from osabench.core.model import Model, Trained
from osabench.core.protocol import Protocol
from osabench.registry import Registry
from osabench.results.schema import DataRecord, Hardware, MemoryUse, Speed
from osabench.utils.progress import ProgressCallback, ScalarLogger, ignore_scalar


class DataRequest(NamedTuple):
    registry: Registry
    protocol: Protocol
    path: Path | None
    splits: Sequence[Split]
    """The last one is scored."""
    progress: ProgressCallback


class TaskData(NamedTuple):
    """The data of a command, which is prepared once for all of its runs."""

    record: DataRecord
    training_digest: str
    """Of the part that training sees."""
    inputs: Any
    """JSON values from which a worker process opens the data."""
    fingerprints: dict[Split, list[str]]
    """Of the examples that training sees, to detect them in a later evaluation."""
    seconds: float


@dataclass(frozen=True)
class TaskContext:
    """What a stage receives in its worker process."""

    registry: Registry
    model: Model
    protocol: Protocol
    seed: int
    inputs: Any
    output_directory: Path | None
    device: torch.device
    hardware: Hardware
    progress: Callable[[str, float], None]
    """Takes the name of a stage and its completed fraction."""
    yield_device: Callable[[], None]
    """Releases the device to the other workers, and returns once it is acquired again."""
    log_scalar: ScalarLogger = ignore_scalar
    saves_masks: bool = False


class Scores(NamedTuple):
    fields: dict[str, Any]
    """Of Result."""
    files: Mapping[str, str | bytes]
    """For the run directory, by name."""
    precision: str
    state_bytes: int | None = None
    """For a task without a timing stage, which otherwise measures it."""


class Timing(NamedTuple):
    speed: Speed
    memory: MemoryUse
    precision: str


class Task(ABC):
    has_timing_stage = False

    @abstractmethod
    def prepare_data(self, request: DataRequest) -> TaskData: ...

    @abstractmethod
    def is_single_threaded(self, protocol: Protocol) -> bool:
        """Whether a run is many small operations, so that one run per core is fastest."""

    def download_weights(self, protocol: Protocol) -> None:  # noqa: B027
        """Cache the pretrained weights that training loads, for nodes without a network."""

    def has_shared_stage(self, protocol: Protocol, model: Model) -> bool:
        return False

    def run_shared_stage(self, context: TaskContext, split: Split) -> None:
        """Cache what all runs of the protocol need. A run recomputes whatever is missing."""
        raise NotImplementedError

    @abstractmethod
    def train_model(self, context: TaskContext, checkpoint: Path) -> Trained: ...

    @abstractmethod
    def score_model(
        self, context: TaskContext, weights: dict[str, Tensor], split: Split
    ) -> Scores: ...

    def time_model(
        self, context: TaskContext, weights: dict[str, Tensor] | None, runtime: str
    ) -> Timing:
        """Without `weights`, time an untrained model."""
        raise NotImplementedError
