"""result.json. docs/results.md explains each field."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from osabench.core.clip import Split
from osabench.utils.files import write_atomically
from osabench.utils.hashing import compute_digest

FORMAT = 2
Status = Literal["ok", "over-budget", "diverged", "failed"]
Percent = Annotated[float, Field(ge=0, le=100)]
Size = Annotated[float, Field(ge=0)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
Setting = bool | int | float | str | list[str] | list[float] | dict[str, str] | None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ProtocolRecord(Record):
    """A protocol as plain data, which stays readable if its keys change."""

    name: str
    digest: Digest
    settings: dict[str, Setting]

    @model_validator(mode="after")
    def _validate_digest(self) -> Self:
        if compute_digest(self.settings) != self.digest:
            raise ValueError("the settings do not match their digest")
        return self

    @property
    def is_recall(self) -> bool:
        return self.settings.get("task") == "recall"


class DataRecord(Record):
    digest: Digest
    clips: dict[Split, int]


class Hardware(Record):
    cpu: str
    gpu: str | None
    threads: int

    def __str__(self) -> str:
        return self.gpu or f"{self.cpu}, {self.threads} thread{'s' * (self.threads > 1)}"


class Provenance(Record):
    benchmark_version: int
    source_digest: Digest
    plugin_files: list[str] = []
    versions: dict[str, str] = {}
    hardware: Hardware | None = None
    """What finished the training; in a result of `evaluate`, what scored."""
    precision: str | None = None
    training_digest: Digest | None = None
    """Identifies all that decides the weights, except the seed."""
    encoder_digest: Digest | None = None
    """Of the frozen encoder, if the run has one."""
    scoring_digest: Digest | None = None
    """Of the source of the protocol's tracks and metrics, if plugins supply any."""
    protocol_files: list[str] = []
    """The plugin files of the protocol's reader, tracks and metrics."""
    training_mode: str | None = None
    """On a GPU: "CUDA graph" or "eager"."""
    resumed_from: list[Hardware] = []
    """Other hardware that did an earlier part of the training."""
    scored_on: Hardware | None = None
    """Set if other hardware than `hardware` scored the weights."""
    runtime: str | None = None
    """Set if `evaluate` ran an exported file: "onnx" or "onnx-int8"."""
    is_external: bool = False
    """Whether `score` made the result from supplied masks, which `source_digest` identifies."""


class Train(Record):
    steps: int | None
    seconds: Size
    off_clock_seconds: Size
    caching_seconds: Size | None = None
    scoring_seconds: Size | None = None
    init_digest: Digest | None
    data_digest: Digest | None
    shared_seconds: Size | None = None
    """Of the frozen encoder and its training features. No other time here includes them."""
    is_single_threaded: bool = False


class Accuracy(Record):
    dice: Percent
    dice_pooled: Percent | None = None
    """Of all the frames' pixels together. Only EchoNet-Dynamic has it."""
    dice_ed: Percent | None
    dice_es: Percent | None
    dice_by_structure: dict[str, Percent]
    iou: Percent
    hd95: Size
    hd95_pooled: Size
    assd: Size
    unit: Literal["mm", "px"]
    empty: int
    temporal_error: Size | None
    ef_method: str | None = None
    ef_corr: float | None = None
    ef_bias: float | None = None
    ef_sd: Size | None = None
    ef_mae: Size | None = None
    ef_limits: tuple[float, float] | None = None


class Stress(Record):
    shadow_dice: Percent | None
    long_dice: Percent | None
    reset_dice: Percent | None


class Speed(Record):
    stream_fps: Size
    stream_fps_spread: Size
    clip_fps: Size
    clip_fps_spread: Size
    latency_p50_ms: Size
    latency_p99_ms: Size
    memory_step_us: Size | None
    gflops: Size
    parameters: int
    hardware: Hardware
    mode: str


class MemoryUse(Record):
    kind: Literal["vram", "ram"]
    train_peak_mb: Size | None = None
    infer_peak_mb: Size | None = None
    train_reserved_mb: Size | None = None
    """The peak that CUDA's allocator held, which budget.memory_mb caps."""
    infer_reserved_mb: Size | None = None
    state_bytes: int | None = None


class Spectrum(Record):
    collapse_rate: Percent
    orth_error: Size
    sv_mean: Size
    sv_var: Size
    sv_ratio: Size
    effective_rank: Size


class AblationRecord(Record):
    title: str
    rows: tuple[tuple[str, str, str], ...]


class MetricRecord(Record):
    higher_is_better: bool
    tie_margin: Size


class Declarations(Record):
    """What plugins declare about the tables in which a result appears."""

    is_control: bool = False
    ablations: list[AblationRecord] = []
    metrics: dict[str, MetricRecord] = {}


class Patient(Record):
    """A patient, or an episode of the recall task, which has only `score` and `tracks`."""

    score: Percent | None
    """None if a listed track has no scored frame of this patient."""
    tracks: dict[str, Percent] = {}
    metrics: dict[str, float] = {}
    dice: Percent | None = None
    hd95: Size | None = None
    shadow_dice: Percent | None = None
    quality: str | None = None
    ef_true: float | None = None
    ef_predicted: float | None = None


class Result(Record):
    format: int = FORMAT
    model: Annotated[str, Field(min_length=1)]
    seed: Annotated[int, Field(ge=0)]
    split: Literal["val", "test"] | None
    status: Status = "ok"
    error: str | None = None
    protocol: ProtocolRecord
    data: DataRecord | None
    trained_on: ProtocolRecord | None = None
    """Set by `evaluate`: the protocol under which the weights were trained."""
    provenance: Provenance
    declarations: Declarations | None = None
    train: Train | None = None
    score: Percent | None = None
    """The mean of `tracks`, or `accuracy.dice` if the protocol lists no track."""
    tracks: dict[str, Percent] = {}
    levels: dict[str, dict[str, Percent]] = {}
    metrics: dict[str, float] = {}
    accuracy: Accuracy | None = None
    stress: Stress | None = None
    speed: Speed | None = None
    memory: MemoryUse | None = None
    spectrum: Spectrum | None = None
    patients: dict[str, Patient] = {}
    curves: dict[str, list[tuple[float, float]]] = {}
    """Downsampled for figures, as (step or frame, value)."""

    @model_validator(mode="after")
    def _validate_scores(self) -> Self:
        scores = [patient.dice or 0 for patient in self.patients.values()]
        mean = sum(scores) / len(scores) if scores else -1
        if self.accuracy and abs(self.accuracy.dice - mean) > 1e-6:
            raise ValueError("accuracy.dice is not the mean of the patients' scores")
        parts = list(self.tracks.values()) or ([self.accuracy.dice] if self.accuracy else [])
        if parts and abs((self.score or 0) - sum(parts) / len(parts)) > 1e-6:
            raise ValueError("score is neither the mean of the tracks nor accuracy.dice")
        return self

    def replace(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def replace_provenance(self, **fields: Any) -> Self:
        return self.replace(provenance=self.provenance.model_copy(update=fields))

    def save(self, path: Path, *, public: bool = False) -> None:
        """Write one line per field, which keeps the file short and its diffs readable."""
        parts = self.model_dump(mode="json").items()
        lines = (f' "{name}": {json.dumps(part)}' for name, part in parts)
        write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n", public=public)
