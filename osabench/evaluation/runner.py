"""Running a segmenter over streams."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from typing import NamedTuple

import numpy as np
import torch

from osabench.core.clip import Pixels
from osabench.core.memory import State
from osabench.core.model import Segmenter
from osabench.evaluation.requests import StreamRequest
from osabench.evaluation.studies import join_slices
from osabench.utils.errors import DivergenceError

SPECTRUM_TRACKS = ("clear", "long")


class _Segment(NamedTuple):
    request_index: int
    first_step: int
    slices: list[list[Pixels]]


class TrackRunner:
    """Predicts masks, and records the singular values of the state on SPECTRUM_TRACKS."""

    def __init__(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self.singular_values: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)

    def predict_masks(
        self, requests: Sequence[StreamRequest]
    ) -> Iterator[tuple[int, int, Pixels, Pixels]]:
        """Yield the request index, step, predicted mask and true mask of each scored step."""
        by_length = defaultdict(list)
        for request_index, request in enumerate(requests):
            for first_step, slices in request.list_segments(self.segmenter.size):
                by_length[len(slices[0])].append(_Segment(request_index, first_step, slices))
        for segments in by_length.values():
            for batch in batched(segments, self.segmenter.batch_size):
                yield from self._run_batch(requests, batch)

    def _run_batch(
        self, requests: Sequence[StreamRequest], segments: Sequence[_Segment]
    ) -> Iterator[tuple[int, int, Pixels, Pixels]]:
        streams = [frames for segment in segments for frames in segment.slices]
        scored_steps = [
            {step - first_step for step in stream.masks}
            for request_index, first_step, _ in segments
            for stream in requests[request_index].streams
        ]
        for offset, step_outputs in enumerate(
            self.segmenter.segment_streams(streams, scored_steps)
        ):
            remaining = iter(step_outputs)
            for request_index, first_step, slices in segments:
                request, step = requests[request_index], first_step + offset
                outputs = list(islice(remaining, len(slices)))
                for output in outputs if request.track in SPECTRUM_TRACKS else ():
                    self._record_spectrum(output.state, request.track, step)
                if step in request.streams[0].masks:
                    true = [stream.masks[step] for stream in request.streams]
                    predicted = [output.compute_mask(true[0].shape) for output in outputs]
                    yield (
                        request_index,
                        step,
                        join_slices(request.study, predicted),
                        join_slices(request.study, true),
                    )

    def _record_spectrum(self, state: State, track_name: str, step: int) -> None:
        matrix = self.segmenter.matrix(state)
        # With fewer tokens than columns written, even a perfect memory could not have full rank.
        if matrix is not None and (step + 1) * self.segmenter.tokens >= matrix.shape[-1]:
            if not matrix.isfinite().all():
                raise DivergenceError(f"the state is not finite after {step + 1} frames")
            sigma = torch.linalg.svdvals(matrix.detach().cpu().double())
            self.singular_values[track_name, step].extend(sigma.numpy())
