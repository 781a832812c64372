"""Running a network frame by frame, while recording what its memory reads and writes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from osabench.core.clip import Pixels, resize_image
from osabench.core.memory import Memory, State
from osabench.core.model import Segmented, Segmenter, validate_frames
from osabench.inference.cached import CachedSegmenter
from osabench.inference.segmenter import NetworkSegmenter, split_outputs
from osabench.nn.network import MemoryStep
from osabench.nn.trunk import FeaturePyramid
from osabench.utils.devices import autocast
from osabench.utils.errors import ContractError, InputError


class MemoryTrace(NamedTuple):
    """A memory's course over the T frames of one clip."""

    states: list[State]
    """The state after each frame, with a batch size of 1."""
    reads: Tensor
    """[T, N, Cv]."""
    diagnostics: dict[str, Tensor]
    """Each is [T]."""


def get_memory(segmenter: Segmenter) -> Memory:
    if not isinstance(segmenter, NetworkSegmenter | CachedSegmenter):
        raise InputError("This model is not a RecurrentModel, so it has no Memory.")
    return segmenter.network.memory


def trace_memory(segmenter: Segmenter, frames: Pixels) -> MemoryTrace:
    memory, states, reads, diagnostics = get_memory(segmenter), [], [], []
    resized = [resize_image(frame, segmenter.size) for frame in validate_frames(frames)]
    for [output], step in trace_streams(segmenter, [resized]):
        assert step
        states.append(output.state)
        reads.append(step.readout)
        diagnostics.append(compute_diagnostics(memory, step))
    series = {name: torch.cat([values[name] for values in diagnostics]) for name in diagnostics[0]}
    return MemoryTrace(states, torch.cat(reads), series)


def trace_streams(
    segmenter: Segmenter, streams: Sequence[Sequence[Pixels]]
) -> Iterator[tuple[Sequence[Segmented], MemoryStep | None]]:
    """Yield each step of equally long streams, with the memory's inputs if there is a memory."""
    if not isinstance(segmenter, NetworkSegmenter | CachedSegmenter):
        every_step = [range(len(frames)) for frames in streams]
        yield from ((outputs, None) for outputs in segmenter.segment_streams(streams, every_step))
        return
    network, device, state = segmenter.network, segmenter.device, None
    for frames in zip(*streams, strict=True):
        steps: list[MemoryStep] = []
        network.observer = steps.append
        try:
            with torch.no_grad(), autocast(segmenter.precision, device):
                features = _get_features(segmenter, frames)
                output = network.forward_features(features, len(frames), state, None)
        finally:
            network.observer = None
        [state] = output.states
        yield split_outputs(output, range(len(frames)), len(frames)), steps[0]


@torch.no_grad()
def compute_diagnostics(memory: Memory, step: MemoryStep) -> dict[str, Tensor]:
    diagnostics = memory.compute_diagnostics(step.state, step.key, step.value, step.context)
    for name, values in diagnostics.items():
        if not (isinstance(values, Tensor) and values.shape == step.key.shape[:1]):
            raise ContractError(
                f"compute_diagnostics must return tensors of shape [B], but {name!r} is "
                f"{getattr(values, 'shape', type(values))} for B={len(step.key)}."
            )
    return diagnostics


def _get_features(
    segmenter: NetworkSegmenter | CachedSegmenter, frames: Sequence[Pixels]
) -> FeaturePyramid:
    if isinstance(segmenter, CachedSegmenter) and (features := segmenter.find_features(frames)):
        return features
    images = torch.from_numpy(np.stack(frames)).to(segmenter.device) / 255
    return segmenter.network.encode_frames(images)
