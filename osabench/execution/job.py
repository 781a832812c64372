"""The request that a worker process receives."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from osabench.core.clip import Split
from osabench.core.protocol import Protocol
from osabench.results.schema import Result
from osabench.runs.directory import RunDirectory


class Job(BaseModel, frozen=True):
    stage: Literal["check", "shared", "train", "time"] = "train"
    result: Result
    """What is known so far. The worker returns it with the stage's measurements."""
    protocol: Protocol
    plugins: dict[Path, str]
    """The text of each plugin file when the command started, so that an edit affects no run."""
    data_files: list[Path] = []
    """The files that the model reads when it is imported or constructed."""
    import_reads: dict[Path, list[Path]] = {}
    inputs: Any = None
    fingerprints: dict[Split, list[str]] = {}
    caching_seconds: float = 0
    uses_backbone: bool = False
    has_shared_stage: bool = False
    has_timing_stage: bool = True
    is_single_threaded: bool = False
    """Whether its train stage uses one thread, and shares the processor with other such jobs."""
    path: Path | None = None
    """The run directory. A job that times an untrained model has none."""
    device: str = "auto"
    runtime: str = "torch"
    """What the timing stage runs: also "compiled", "onnx" or "onnx-int8"."""
    saves_masks: bool = False
    uses_tensorboard: bool = False
    is_interleaved: bool = False
    """Whether it takes turns on the device with other jobs, which stay in memory."""

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    @property
    def directory(self) -> RunDirectory:
        assert self.path
        return RunDirectory(self.path)

    @property
    def uses_one_core(self) -> bool:
        return self.stage == "check" or (self.stage == "train" and self.is_single_threaded)

    @property
    def title(self) -> str:
        if self.stage == "shared":
            return "all models"
        return self.result.model + f" (seed {self.result.seed})" * (self.result.seed > 0)
