"""The interface of any method: a Model trains or loads a Segmenter, which is what is measured."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from osabench.core.clip import Clip, Pixels, resize_image
from osabench.core.memory import Dims, Enhancer, Memory, State
from osabench.core.options import Option
from osabench.core.protocol import BENCHMARK_VERSION, Protocol
from osabench.core.scoring import Track
from osabench.utils.errors import DivergenceError, InputError
from osabench.utils.iterators import duplicate_iterator
from osabench.utils.progress import ScalarLogger, ignore_scalar

# Frames are segmented in chunks of about this many pixels: few enough for a CPU's cache, and
# enough to fill a GPU.
CHUNK_PIXELS = {"cpu": 2**18, "cuda": 2**22}


class Segmented(NamedTuple):
    """One frame's class scores [classes, h, w], at any resolution, and the state after it."""

    scores: Tensor
    state: State

    def compute_mask(self, shape: Sequence[int]) -> Pixels:
        """Return the argmax over classes, after resizing the scores to `shape`."""
        scores = self.scores.float().contiguous()
        resized = interpolate(scores[None], tuple(shape), mode="bilinear")[0]
        # Class by class, since torch's argmax over so short an axis is several times slower.
        best, mask = resized[0], torch.zeros(*shape, dtype=torch.uint8, device=scores.device)
        for label, score in enumerate(resized[1:], 1):
            mask = mask.maximum((score > best).view(torch.uint8) * label)
            best = best.maximum(score)
        if not math.isfinite(scores.sum()):
            raise DivergenceError("the model's output is not finite")
        return mask.cpu().numpy()


class Segmenter(ABC):
    """A trained model. It sees each frame once, in order, and never a true mask."""

    precision = "float32"
    execution = "eager"
    tokens = 0
    """How many tokens a frame writes to the state's matrix."""
    batch_size = 1
    """How many streams `segment_streams` should receive at a time."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.size = size
        self.device = device

    @abstractmethod
    def advance(self, frames: Tensor, state: State | None) -> list[Segmented]:
        """Segment uint8 frames [T, size, size] that follow `state`. None starts a clip."""

    @abstractmethod
    def parameter_count(self) -> int: ...

    def matrix(self, state: State) -> Tensor | None:
        """The state's matrices [heads, rows, columns], if it has any."""
        return None

    def create_memory_step(self) -> Callable[[], object] | None:
        """Return a function that performs one read and one write of the memory, for timing."""
        return None

    def count_frame_flops(self) -> int:
        blank = np.zeros((self.size, self.size), np.uint8)
        return count_flops(lambda: next(self.stream_frames([blank])))

    def compile(self) -> None:  # noqa: B027
        """Compile the streaming step, if the model supports that."""

    def stream_frames(
        self, frames: Iterable[Pixels], chunk_size: int | None = None
    ) -> Iterator[Segmented]:
        """Segment one clip's frames, of any size, in batches of `chunk_size`."""
        chunk_size = chunk_size or max(1, CHUNK_PIXELS[self.device.type] // self.size**2)
        resized = (resize_image(frame, self.size) for frame in frames)
        state = None
        while batch := list(islice(resized, chunk_size)):
            with torch.no_grad():
                segmented = self.advance(torch.from_numpy(np.stack(batch)).to(self.device), state)
            state = segmented[-1].state
            yield from segmented

    def segment_streams(
        self, streams: Sequence[Sequence[Pixels]], scored_steps: Sequence[Collection[int]]
    ) -> Iterator[Sequence[Segmented]]:
        """Yield each step of equally long streams. Only `scored_steps` need class scores."""
        return zip(*map(self.stream_frames, streams), strict=True)

    def segment(self, frames: Pixels) -> Pixels:
        """Grey uint8 frames [T, H, W] -> masks [T, H, W]."""
        return np.stack(list(self.stream_masks(validate_frames(frames))))

    def stream_masks(self, frames: Iterable[Pixels]) -> Iterator[Pixels]:
        frames, inputs = duplicate_iterator(frames)
        for frame, segmented in zip(frames, self.stream_frames(inputs), strict=True):
            yield segmented.compute_mask(frame.shape)


def validate_frames(frames: Pixels) -> Pixels:
    frames = np.asarray(frames)
    if frames.ndim != 3 or frames.dtype != np.uint8 or not frames.size:
        raise InputError(f"Expected uint8 frames [T, H, W], not {frames.dtype} {frames.shape}.")
    return frames


def count_flops(call: Callable[[], object]) -> int:
    from torch.utils.flop_counter import FlopCounterMode

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()


@dataclass(frozen=True)
class Training:
    """What a model may train on. It excludes the test split."""

    protocol: Protocol
    train: Sequence[Clip]
    val: Sequence[Clip]
    seed: int
    device: torch.device
    checkpoint: Path
    """A file for resuming after an interruption. It is removed when the run ends."""
    progress: Callable[[float], None]
    """Call this periodically with the fraction of the budget that is spent."""
    tracks: Sequence[Track] = ()
    """The functions that `protocol.train.tracks` names."""
    streams_digest: str = ""
    """Of the train clips and the code of `tracks`."""
    encoder_directory: Path | None = None
    """Where the runs of one --out keep their frozen encoders."""
    val_digest: str = ""
    log_scalar: ScalarLogger = ignore_scalar
    """Writes to TensorBoard, under --tensorboard."""


@dataclass(frozen=True)
class Trained:
    """The output of training: weights for `Model.load`, and the budget that was used."""

    weights: dict[str, Tensor]
    seconds: float
    steps: int | None = None
    """None for a method to which a step budget does not apply."""
    resumed: float = 0
    """How many of the seconds were spent before an interruption."""
    init_digest: str | None = None
    data_digest: str | None = None
    losses: list[float] = field(default_factory=list)
    precision: str | None = None
    encoder_digest: str | None = None
    """Set if the model was trained on a frozen encoder's features."""
    shared_seconds: float | None = None
    """The time that the frozen encoder and its training features took, once for all models."""
    validation_losses: list[tuple[int, float]] = field(default_factory=list)
    """As (step, loss)."""
    mode: str | None = None
    """On a GPU, how the steps ran: "CUDA graph" or "eager"."""


@dataclass(frozen=True)
class Ablation:
    """A table of paired differences, shown wherever all of its models were scored."""

    title: str
    rows: Sequence[tuple[str, str, str]]
    """What is added, the model that has it, and the model that lacks it."""


class Model(ABC):
    """A method, under the name that selects it."""

    uses_gpu = True
    uses_shared_encoder = False
    weights_version = BENCHMARK_VERSION
    """The benchmark version that trained the weights which `load` receives."""

    def __init__(self, name: str, *, summary: str = "", is_control: bool = False) -> None:
        """Tables compare every other model with one that `is_control`."""
        self.name = name
        self.summary = summary
        self.is_control = is_control
        self.settings: dict[str, Any] = {}

    def options(self) -> dict[str, Option]:
        """Return what users may set, as in `name:option=value`."""
        return {}

    def configure(
        self, name: str, settings: dict[str, Any], enhancers: Mapping[str, type[Enhancer]]
    ) -> Self:
        """Return a copy under `name`, with a value for every option in `settings`."""
        model = copy.copy(self)
        model.name, model.settings = name, settings
        return model

    def list_classes(self) -> list[type]:
        """Return the classes whose source defines this model. Editing it makes a new run."""
        return [type(self)]

    def run_checks(self, protocol: Protocol, *, quick: bool) -> dict[str, str | None]:
        """Return the error message of each contract check, or None where it passes."""
        return {}

    def measure_footprint(self, protocol: Protocol) -> tuple[int | None, int | None]:
        """Return the model's own parameter count and state bytes, if known before training."""
        return None, None

    def create_memory(self, dims: Dims) -> Memory:
        raise InputError(f"{self.name} is not a RecurrentModel, so it has no Memory.")

    def create_untrained(self, protocol: Protocol, device: torch.device) -> Segmenter | None:
        """Return a segmenter with the cost of a trained one, if possible without training."""
        return None

    @abstractmethod
    def train(self, training: Training) -> Trained: ...

    @abstractmethod
    def load(
        self, weights: dict[str, Tensor], protocol: Protocol, device: torch.device
    ) -> Segmenter: ...
