"""From a drawn batch to the inputs of a step: tensors on the device, whose shapes never change."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from osabench.core.model import Training
from osabench.training.clip_store import ClipStore
from osabench.training.sampler import Example, draw_windows
from osabench.training.stream_sampler import draw_stream
from osabench.utils.device_data import move_to_device
from osabench.utils.hashing import compute_digest, create_rng

type Indices = NDArray[np.int64]
type Inputs = dict[str, Tensor]
"""For T x B frames, of which M are decoded:

output_indices [M] into T * B, is_labelled [M], and coverage [M, labels, H, W]. Then either frames
[T, B, H, W] and effects [T * B, 13], or the cached features stride4, stride8 and stride16.
"""
type BatchSampler = Callable[[int, float], "Batch"]
"""Takes the step, and the fraction of the budget that is spent."""
SURVEYED_BATCH_COUNT = 16


class Batch(ABC):
    frame_count: int
    labelled_indices: Indices
    """Into T * B."""
    digest: str
    max_output_fraction: float = 1

    @abstractmethod
    def load_arrays(self, output_indices: Indices, mask_indices: Indices) -> Inputs:
        """Load the frames or features, and the coverage of the frames at `mask_indices`."""

    def load_inputs(self, output_count: int, rng: np.random.Generator) -> Inputs:
        """Decode `output_count` frames: a sample of the labelled ones, or all and some others."""
        labelled = self.labelled_indices
        if (padding := output_count - len(labelled)) < 0:
            indices = rng.choice(labelled, output_count, replace=False)
        else:
            others = np.setdiff1d(np.arange(self.frame_count), labelled)
            indices = np.concatenate([labelled, rng.choice(others, padding, replace=False)])
        is_labelled = np.isin(indices := np.sort(indices), labelled)
        inputs = self.load_arrays(indices, np.where(is_labelled, indices, labelled[0]))
        arrays = {"output_indices": indices, "is_labelled": is_labelled}
        return inputs | {k: move_to_device(v, inputs["coverage"].device) for k, v in arrays.items()}


class FrameBatch(Batch):
    def __init__(self, examples: Sequence[Example], store: ClipStore) -> None:
        self.store, self.batch_size = store, len(examples)
        steps = zip(*(example.sources for example in examples), strict=True)
        self.sources = [source for step in steps for source in step]
        self.frame_count = len(self.sources)
        self.effects = np.stack([e.effects for e in examples], 1, dtype=np.float32).reshape(-1, 13)
        self.labelled_indices = np.sort(
            [step * len(examples) + i for i, e in enumerate(examples) for step in e.labelled_steps]
        )
        keys = [(clip.id, index) for clip, index in self.sources]
        self.digest = compute_digest(keys, self.effects, self.labelled_indices)

    def load_arrays(self, output_indices: Indices, mask_indices: Indices) -> Inputs:
        return {
            "frames": self.store.load_frames(self.sources).unflatten(0, (-1, self.batch_size)),
            "effects": move_to_device(self.effects, self.store.device),
            "coverage": self.store.load_coverage([self.sources[index] for index in mask_indices]),
        }


def draw_frame_batch(
    training: Training, store: ClipStore, step: int, budget_fraction: float
) -> FrameBatch:
    """Draw streams if the protocol trains on tracks, and otherwise windows of clips.

    Over the last fraction `augment.fade` of the budget, the ranges fall linearly to zero.
    """
    protocol, seed, augment = training.protocol, training.seed, training.protocol.augment
    if (remaining := 1 - budget_fraction) < augment.fade:
        ranges = {name: value * remaining / augment.fade for name, value in augment}
        protocol = protocol.model_copy(update={"augment": augment.model_copy(update=ranges)})
    if not protocol.train.tracks:
        return FrameBatch(draw_windows(training.train, protocol, seed, step), store)
    indices = range(step * protocol.train.batch, (step + 1) * protocol.train.batch)
    training = replace(training, protocol=protocol)
    return FrameBatch([draw_stream(training, seed, index) for index in indices], store)


def select_output_count(sampler: BatchSampler) -> int:
    """Return how many frames every step decodes: the most that an early batch has labelled."""
    batches = [sampler(step, 0) for step in range(SURVEYED_BATCH_COUNT)]
    limit = math.ceil(batches[0].max_output_fraction * batches[0].frame_count)
    return min(limit, max(len(batch.labelled_indices) for batch in batches))


def load_step_inputs(batch: Batch, output_count: int, seed: int, step: int) -> Inputs:
    return batch.load_inputs(output_count, create_rng("supervised frames", seed, step))
