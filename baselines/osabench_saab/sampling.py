"""Sampling of frames and pixels, which makes memory use independent of the data set's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from osabench import IGNORE_LABEL, Clip, Training, labelled_frames
from osabench_saab.cascade import Unit
from osabench_saab.passes import compute_features, paste_into_frame
from osabench_saab.settings import Settings
from osabench_saab.views import View, ViewSpec, create_grid

MAX_FRAMES, FRAMES_PER_CLIP = 2400, 6
MAX_PIXELS_PER_FRAME = 2000
FOREGROUND_SAMPLING_WEIGHT = 12
"""The relative sampling probability of a pixel in or adjacent to the foreground."""


@dataclass
class Example:
    frame: Tensor
    mask: Tensor
    prior: tuple[Tensor, tuple[slice, slice]] | None = None
    """The latest pass's probabilities, and their window."""

    def create_view(self, view_spec: ViewSpec) -> View:
        prior = self.prior and paste_into_frame(*self.prior, len(self.frame))
        return view_spec.create_view(self.frame, prior)


class PixelSamples(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def subsample(self, stride: int) -> "PixelSamples":
        return PixelSamples(*(array[::stride] for array in self))


def sample_training_examples(training: Training) -> list[Example]:
    count = min(MAX_FRAMES, FRAMES_PER_CLIP * len(training.train))
    size = training.protocol.data.size
    # Preallocate one buffer for `count` frames and masks, to avoid heap fragmentation.
    buffer = torch.empty(count, 2, size, size, dtype=torch.uint8)
    pairs = zip(buffer, labelled_frames(training), strict=False)
    return [Example(*torch.stack(pair, out=slot)) for slot, pair in pairs]


def sample_validation_examples(clips: Sequence[Clip], rng: np.random.Generator) -> list[Example]:
    labelled = [(row, index) for row, clip in enumerate(clips) for index in clip.labelled]
    examples = []
    for position in np.sort(rng.permutation(len(labelled))[: MAX_FRAMES // 10]):
        clip_index, frame_index = labelled[position]
        clip = clips[clip_index]
        frame, mask = torch.tensor(clip.frames[frame_index]), torch.tensor(clip.masks[frame_index])
        resized = F.interpolate(mask[None, None], frame.shape, mode="nearest-exact")[0, 0]
        examples.append(Example(frame, resized))
    return examples


@dataclass(frozen=True)
class PixelSampler:
    view_spec: ViewSpec
    units: list[Unit]
    settings: Settings
    rng: np.random.Generator

    def sample(self, examples: list[Example], max_count: int) -> PixelSamples:
        count = min(max_count // len(examples), MAX_PIXELS_PER_FRAME)
        samples = [self._sample_frame(example, count) for example in examples]
        pixels = PixelSamples(*map(np.concatenate, zip(*samples, strict=True)))
        is_valid = pixels.labels != IGNORE_LABEL
        return pixels if is_valid.all() else PixelSamples(*(array[is_valid] for array in pixels))

    def _sample_frame(self, example: Example, count: int) -> PixelSamples:
        view = example.create_view(self.view_spec)
        side, weight = view.image.shape[-1], FOREGROUND_SAMPLING_WEIGHT
        labels = F.interpolate(example.mask[None, None, *view.window], side, mode="nearest-exact")
        dilated = F.max_pool2d(F.max_pool2d((labels % IGNORE_LABEL).float(), 2), 5, 1, 2)
        is_near = F.interpolate(dilated, side).flatten().numpy() > 0
        probabilities = np.where(is_near, weight, 1) / (len(is_near) + (weight - 1) * is_near.sum())
        indices = self.rng.choice(len(probabilities), count, p=probabilities)
        points = create_grid(side)[torch.from_numpy(indices)]
        features = compute_features(self.units, view, points, position=self.settings.position)
        weights = 1 / probabilities[indices] if self.settings.reweight else np.ones(count)
        return PixelSamples(features, labels.flatten().numpy()[indices], weights)
