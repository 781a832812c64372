"""Scoring a network with a frozen encoder: on cached features, and many streams at a time."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from osabench.core.clip import Pixels
from osabench.core.memory import State
from osabench.core.model import Segmented, Segmenter
from osabench.core.protocol import Protocol
from osabench.data.feature_set import FrameEncoder
from osabench.inference.segmenter import NetworkSegmenter, split_outputs
from osabench.nn.features import FeatureLayout
from osabench.nn.network import Network
from osabench.nn.trunk import FeaturePyramid
from osabench.utils.devices import autocast, select_precision
from osabench.utils.hashing import compute_digest
from osabench.utils.modules import copy_module


def create_frame_encoder(
    network: Network, protocol: Protocol, device: torch.device
) -> FrameEncoder:
    """Describe the frozen part of `network`. Its inference path is built only if it is needed."""

    @cache
    def create_segmenter() -> NetworkSegmenter:
        return NetworkSegmenter(copy_module(network), protocol, device)

    precision = select_precision(protocol.network.precision, device)
    digest = compute_digest(network.digest_frozen_modules(), precision)
    feature_count = FeatureLayout(protocol).feature_count
    return FrameEncoder(
        digest, feature_count, lambda frames: create_segmenter().encode_frames(frames)
    )


class CachedSegmenter(Segmenter):
    """Gives the outputs of `segmenter`, which computes any frame that `rows` lacks."""

    batch_size = 64

    def __init__(
        self, segmenter: NetworkSegmenter, table: np.ndarray, rows: dict[str, int]
    ) -> None:
        super().__init__(segmenter.size, segmenter.device)
        self.precision, self.tokens = segmenter.precision, segmenter.tokens
        self.network, self._layout = segmenter.network, segmenter.feature_layout
        self._segmenter, self._table, self._rows = segmenter, table, rows

    def advance(self, frames: Tensor, state: State | None) -> list[Segmented]:
        return self._segmenter.advance(frames, state)

    def parameter_count(self) -> int:
        return self._segmenter.parameter_count()

    def matrix(self, state: State) -> Tensor | None:
        return self._segmenter.matrix(state)

    def find_features(self, frames: Sequence[Pixels]) -> FeaturePyramid | None:
        """Return None unless all of `frames` are cached."""
        if min(rows := self._find_rows(frames)) < 0:
            return None
        return self._layout.gather_features(self._table, rows, np.arange(len(rows)), self.device)

    def segment_streams(
        self, streams: Sequence[Sequence[Pixels]], scored_steps: Sequence[Collection[int]]
    ) -> Iterator[Sequence[Segmented]]:
        rows = np.array(list(map(self._find_rows, streams)))
        if (rows < 0).any():
            yield from super().segment_streams(streams, scored_steps)
            return
        state = None
        for step, step_rows in enumerate(rows.T):
            decoded = np.flatnonzero([step in steps for steps in scored_steps])
            features = self._layout.gather_features(self._table, step_rows, decoded, self.device)
            indices = torch.from_numpy(decoded).to(self.device)
            with torch.no_grad(), autocast(self.precision, self.device):
                output = self.network.forward_features(features, len(streams), state, indices)
            [state] = output.states
            yield split_outputs(output, decoded.tolist(), len(streams))

    def _find_rows(self, frames: Sequence[Pixels]) -> np.ndarray:
        return np.array([self._rows.get(compute_digest(frame), -1) for frame in frames])
