"""A protocol: everything that is held equal between models. docs/protocols.md explains each key."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

BENCHMARK_VERSION = 3
"""Incremented whenever a change to the trunk, recipe or metrics changes scores."""
IGNORE_NAME, BACKGROUND_NAME = "ignore", "background"
"""What `data.labels` may map a value to, besides a structure."""

Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
ChannelCount = Annotated[int, Field(ge=8, le=4096, multiple_of=8)]
FrameCount = Annotated[int, Field(ge=2, le=100_000)]
PatientCount = Annotated[int, Field(ge=1, le=100_000)]
EfMethod = Literal["biplane", "single-plane", "camus", "area", "voxels"]


def _require_unique(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError(f"a name occurs twice in {list(names)}")
    return names


Names = Annotated[tuple[str, ...], Field(max_length=32), AfterValidator(_require_unique)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )


class PhantomSettings(Settings):
    seed: int = 0
    train: PatientCount = 80
    val: PatientCount = 20
    test: PatientCount = 20


def _normalize_label_name(name: str) -> str:
    return name.lower() if name.lower() in (IGNORE_NAME, BACKGROUND_NAME) else name


class DataSettings(Settings):
    reader: str
    size: Annotated[int, Field(ge=32, le=1024, multiple_of=16)]
    frames: FrameCount | None = None
    labelled: Literal["ends", "all"] = "all"
    structures: Annotated[Names, Field(min_length=1)] = ("LV",)
    labels: dict[int, Annotated[str, AfterValidator(_normalize_label_name)]] | None = None
    sector: bool = False
    phantom: PhantomSettings = PhantomSettings()

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        if self.labels and self.reader in ("phantom", "camus", "echonet", "acdc"):
            raise ValueError(f"labels has no effect on the reader {self.reader}")
        if self.labels and (missing := {*self.structures} - {*self.labels.values()}):
            raise ValueError(f"labels has no value for {min(missing)}, of data.structures")
        return self

    @property
    def has_ignore_label(self) -> bool:
        return IGNORE_NAME in (self.labels or {}).values()

    @property
    def classes(self) -> int:
        return len(self.structures) + 1

    @property
    def ventricle(self) -> int:
        """The label whose ejection fraction is measured."""
        return self.structures.index("LV") + 1 if "LV" in self.structures else 1


class NetworkSettings(Settings):
    # A plain timm name: prefixes such as hf-hub: would let a config choose what is fetched.
    backbone: Annotated[str, Field(pattern=r"^[\w.]+$")] = "resnet50.a1_in1k"
    pretrained: bool = True
    context: ChannelCount = 128
    key: ChannelCount = 64
    value: ChannelCount = 256
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"


class Budget(Settings):
    steps: Annotated[int, Field(ge=1, le=10**8)] = 3000
    seconds: Positive | None = None
    memory_mb: Positive | None = None


class TrainSettings(Settings):
    encoder: Literal["joint", "frozen"] = "joint"
    tracks: Names = ()
    batch: Annotated[int, Field(ge=1, le=4096)] = 6
    window: FrameCount = 15
    optimizer: Literal["muon", "adamw"] = "muon"
    lr: Positive = 2e-3
    encoder_lr_scale: NonNegative = 0.5
    plugin_lr_scale: NonNegative = 1
    freeze_stride4: bool = False
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    weight_decay: NonNegative = 0.02
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    clip_norm: Positive = 3
    point_density: Annotated[float, Field(gt=0, le=1)] | None = 12_544 / 480**2
    shadows: bool = False
    checkpointing: bool = False
    cuda_graph: bool = True


class FrozenSettings(Settings):
    seed: int = 0
    steps: Annotated[int, Field(ge=1, le=10**8)] = 150
    batch: Annotated[int, Field(ge=2, le=4096)] = 12
    lr: Positive = 2e-3
    streams: Annotated[int, Field(ge=1, le=100_000)] = 320


class AugmentSettings(Settings):
    rotate: Annotated[float, Field(ge=0, le=180)] = 10
    scale: Fraction = 0.15
    shift: Fraction = 0.06
    skew: Annotated[float, Field(ge=0, le=0.3)] = 0
    gain: Fraction = 0.25
    gamma: Fraction = 0.3
    fade: Fraction = 0.5


class StressSettings(Settings):
    shadow_rate: Fraction = 0.35
    long_clips: Annotated[int, Field(ge=0, le=1000)] = 3
    long_frames: FrameCount = 1000


class RecallSettings(Settings):
    rates: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=32)] = (0.03, 0.1, 0.3)
    episodes: PatientCount = 16


class Protocol(Settings):
    name: str = ""
    description: str = ""
    task: Literal["segmentation", "recall"] = "segmentation"
    data: DataSettings
    network: NetworkSettings = NetworkSettings()
    budget: Budget = Budget()
    train: TrainSettings = TrainSettings()
    frozen: FrozenSettings = FrozenSettings()
    augment: AugmentSettings = AugmentSettings()
    stress: StressSettings = StressSettings()
    recall: RecallSettings = RecallSettings()
    ef: EfMethod = "biplane"
    tracks: Names = ()
    metrics: Names = ()

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        _require_unique(self.tracks + self.metrics)
        if self.train.encoder == "frozen" and not self.train.tracks:
            raise ValueError("a frozen encoder needs train.tracks. Or set train.encoder=joint")
        if self.train.encoder == "frozen" and self.augment.fade:
            raise ValueError(
                f"augment.fade={self.augment.fade:g} has no effect on a frozen encoder's cached "
                "streams. Set train.encoder=joint, or augment.fade=0"
            )
        return self
