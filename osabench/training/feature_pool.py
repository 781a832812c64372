"""The pool of training streams whose frozen features are cached, and batches drawn from it."""

import numpy as np
import torch
from torch import Tensor

from osabench.core.model import Training
from osabench.data.feature_set import FeatureSet, FrameEncoder, UniqueFrames, open_feature_set
from osabench.nn.features import FeatureLayout
from osabench.training.batches import Batch, Indices, Inputs
from osabench.training.clip_store import compute_coverage
from osabench.training.sampler import draw_clip_index
from osabench.training.stream_sampler import render_training_stream
from osabench.utils.device_data import allocate_resident_data, move_to_device
from osabench.utils.hashing import compute_digest

UPLOAD_ROW_COUNT = 256


def open_feature_pool(training: Training, encoder: FrameEncoder) -> FeatureSet:
    """The encoder's digest stands for the stream settings too, since they shaped its weights."""
    protocol, budget = training.protocol, training.protocol.budget
    stream_count = protocol.frozen.streams
    if not budget.seconds:
        stream_count = min(stream_count, budget.steps * protocol.train.batch)

    def collect_frames(unique: UniqueFrames) -> dict[str, np.ndarray]:
        rows, coverage = [], list[object]()
        target_indices = np.full((stream_count, protocol.train.window), -1)
        for stream_index in range(stream_count):
            frames, masks = render_training_stream(training, protocol.frozen.seed, stream_index)
            rows.append(unique.add_frames(frames))
            for step, mask in masks.items():
                target_indices[stream_index, step] = len(coverage)
                coverage.append(compute_coverage(mask, protocol.data))
        return {
            "rows": np.array(rows),
            "target_indices": target_indices,
            "coverage": np.array(coverage),
        }

    key = compute_digest("pool", training.streams_digest, stream_count)
    return open_feature_set(key, encoder, collect_frames, training.progress)


class FeaturePool:
    """Draws batches from a pool's features, which it keeps on the device if they fit."""

    def __init__(self, pool: FeatureSet, training: Training) -> None:
        self.arrays, self.training = pool.arrays, training
        self.table: np.ndarray | Tensor = pool.features
        resident = allocate_resident_data(pool.features.shape, torch.float16, training.device)
        if resident is not None:
            for row in range(0, len(resident), UPLOAD_ROW_COUNT):
                rows = slice(row, row + UPLOAD_ROW_COUNT)
                resident[rows] = torch.tensor(pool.features[rows])
            self.table = resident

    def draw_batch(self, step: int, budget_fraction: float) -> Batch:
        seed, batch_size = self.training.seed, self.training.protocol.train.batch
        samples = range(step * batch_size, (step + 1) * batch_size)
        stream_count = len(self.arrays["rows"])
        return _FeatureBatch(self, [draw_clip_index(stream_count, seed, i) for i in samples])


class _FeatureBatch(Batch):
    max_output_fraction = 0.5
    """Decoding is a large part of a step, and neighbouring frames are alike."""

    def __init__(self, pool: FeaturePool, streams: list[int]) -> None:
        self._pool, self._rows = pool, pool.arrays["rows"][streams].T.ravel()
        self._target_indices = pool.arrays["target_indices"][streams].T.ravel()
        self.frame_count = len(self._rows)
        self.labelled_indices = np.flatnonzero(self._target_indices >= 0)
        self.digest = compute_digest(pool.arrays["digests"][self._rows], self.labelled_indices)

    def load_arrays(self, output_indices: Indices, mask_indices: Indices) -> Inputs:
        pool, device = self._pool, self._pool.training.device
        layout = FeatureLayout(pool.training.protocol)
        features = layout.gather_features(pool.table, self._rows, output_indices, device)
        coverage = pool.arrays["coverage"][self._target_indices[mask_indices]]
        return features._asdict() | {"coverage": move_to_device(coverage, device)}
