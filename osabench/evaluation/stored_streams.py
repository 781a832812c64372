"""Recording the first streams of each track, frame by frame, for the report's viewer.

This is a pass of its own, after scoring, so that it cannot affect a score.
"""

import base64
import io
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import fmean

import numpy as np
import torch
from PIL import Image

from osabench.core.clip import Clip, Pixels, resize_image
from osabench.core.model import Segmented, Segmenter
from osabench.core.protocol import Protocol
from osabench.evaluation.measurements import clear_ignored
from osabench.evaluation.outlines import GRID_SIZE, trace_outlines
from osabench.evaluation.requests import StreamRequest, generate_requests
from osabench.inference.memory_trace import compute_diagnostics, get_memory, trace_streams
from osabench.metrics.overlap import dice
from osabench.metrics.spectrum import summarize_singular_values
from osabench.nn.network import MemoryStep
from osabench.registry import Registry
from osabench.results.streams import Footage, Prediction, StoredStream

STREAMS_PER_TRACK = 5
MAX_FRAME_COUNT = 64
MAX_IMAGE_SIZE = 128
JPEG_QUALITY = 80


class _Recording:
    """Of a request's stream, or of the middle slice of a stack."""

    def __init__(self, request: StreamRequest, protocol: Protocol) -> None:
        middle, self.class_count = len(request.study) // 2, protocol.data.classes
        self.track, self.clip = request.track, request.study[middle]
        self.stream = stream = request.streams[middle]
        frames = list(stream.frames)[:MAX_FRAME_COUNT]
        self.frames = [resize_image(frame, protocol.data.size) for frame in frames]
        render_mask = stream.render_mask or stream.masks.get
        self.masks = list(map(render_mask, range(len(frames))))
        self.outlines: list[str] = []
        self.dice: list[float | None] = []
        self.ranks: list[float | None] = []
        self.diagnostics: dict[str, list[float | None]] = defaultdict(list)

    def add_step(self, output: Segmented, rank: float, diagnostics: dict[str, float]) -> None:
        truth, score = self.masks[len(self.dice)], None
        if truth is not None and output.scores.isfinite().all():
            mask = clear_ignored(output.compute_mask(truth.shape), truth)
            score = fmean(dice(mask == i, truth == i) for i in range(1, self.class_count))
        self.dice.append(score)
        self.outlines.append(trace_outlines(output.scores))
        self.ranks.append(_round_value(rank))
        for name, value in diagnostics.items():
            self.diagnostics[name].append(_round_value(value))

    def create_record(self) -> StoredStream:
        def select_steps(steps: Iterable[int]) -> list[int]:
            return sorted(step for step in steps if step < len(self.frames))

        height, width = np.multiply(self.clip.source_shape, self.clip.relative_spacing)
        footage = Footage(
            track=self.track,
            clip=self.clip.id,
            image=_encode_frames(self.frames),
            aspect_ratio=width / height,
            outlines=["" if mask is None else self._outline_mask(mask) for mask in self.masks],
            scored_steps=select_steps(self.stream.masks),
            shadowed_steps=select_steps(self.stream.shadowed_steps),
            view_changes=select_steps(self.stream.view_changes),
        )
        scores = [value for i in footage.scored_steps if (value := self.dice[i]) is not None]
        prediction = Prediction(
            score=_round_value(fmean(scores)) if scores else None,
            outlines=self.outlines,
            dice=list(map(_round_value, self.dice)),
            effective_rank=self.ranks,
            diagnostics=self.diagnostics,
        )
        return StoredStream(footage=footage, prediction=prediction)

    def _outline_mask(self, mask: Pixels) -> str:
        planes = ((mask == label) * np.uint8(255) for label in range(self.class_count))
        coverage = np.array([resize_image(plane, GRID_SIZE) for plane in planes])
        return trace_outlines(torch.from_numpy(coverage) / 255)


def record_streams(
    registry: Registry, segmenter: Segmenter, clips: Sequence[Clip], protocol: Protocol
) -> list[StoredStream]:
    requests = _select_requests(registry, clips, protocol)
    recordings, by_length = [_Recording(r, protocol) for r in requests], defaultdict(list)
    for recording in recordings:
        by_length[len(recording.frames)].append(recording)
    for batch in by_length.values():
        for outputs, step in trace_streams(segmenter, [recording.frames for recording in batch]):
            diagnostics = _try_diagnostics(segmenter, step) if step else {}
            for index, (recording, output) in enumerate(zip(batch, outputs, strict=True)):
                values = {name: column[index] for name, column in diagnostics.items()}
                recording.add_step(output, _compute_rank(segmenter, output), values)
    return [recording.create_record() for recording in recordings]


def _select_requests(
    registry: Registry, clips: Sequence[Clip], protocol: Protocol
) -> Iterator[StreamRequest]:
    requests = chain.from_iterable(generate_requests(registry, clips, protocol))
    listed = (request for request in requests if request.kind == "listed")
    first = islice(listed, STREAMS_PER_TRACK * len(protocol.tracks))
    return (request for request in first if not request.streams[0].resets_state)


def _try_diagnostics(segmenter: Segmenter, step: MemoryStep) -> dict[str, list[float]]:
    """A subclass can break the diagnostics that it inherits, which must not cost its scores."""
    try:
        diagnostics = compute_diagnostics(get_memory(segmenter), step)
        return {str(name): values.float().tolist() for name, values in diagnostics.items()}
    except Exception as error:
        warnings.warn(f"The diagnostics are not stored: {error!r}", stacklevel=1)
        return {}


def _compute_rank(segmenter: Segmenter, output: Segmented) -> float:
    """Return the mean effective rank of the state's matrices, or NaN if it has none."""
    matrix = segmenter.matrix(output.state)
    if matrix is None or not matrix.isfinite().all():
        return math.nan
    sigma = torch.linalg.svdvals(matrix.detach().cpu().float()).double().numpy()
    return float(summarize_singular_values(sigma).effective_rank.mean())


def _encode_frames(frames: Sequence[Pixels]) -> str:
    size = min(len(frames[0]), MAX_IMAGE_SIZE)
    image = Image.fromarray(np.concatenate([resize_image(frame, size) for frame in frames]))
    image.save(buffer := io.BytesIO(), "JPEG", quality=JPEG_QUALITY, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def _round_value(value: float | None) -> float | None:
    return float(f"{value:.4g}") if value is not None and math.isfinite(value) else None
