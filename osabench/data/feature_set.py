"""The frozen encoder's float16 features of a set of frames, as a memory-mapped cache entry."""

import io
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from osabench.core.clip import Pixels
from osabench.data.feature_cache import (
    LIMIT_VARIABLE,
    evict_entries,
    get_limit_bytes,
    lock_entry,
    measure_size,
)
from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically
from osabench.utils.hashing import compute_digest

CHUNK_FRAME_COUNT = 32
"""Chunks have fixed boundaries, so that an interrupted entry resumes to the same values."""


class FrameEncoder(NamedTuple):
    digest: str
    """Of its weights and precision."""
    feature_count: int
    encode: Callable[[Pixels], np.ndarray]
    """uint8 [N, size, size] -> float16 [N, feature_count]."""


class UniqueFrames:
    """Assigns a row to each distinct frame."""

    def __init__(self, max_count: int) -> None:
        self.frames: list[Pixels] = []
        self.rows: dict[str, int] = {}
        self._max_count = max_count

    def add_frames(self, frames: Iterable[Pixels]) -> list[int]:
        rows = []
        for frame in frames:
            rows.append(row := self.rows.setdefault(compute_digest(frame), len(self.rows)))
            self.frames += [frame] * (row == len(self.frames))
        if len(self.frames) > self._max_count:
            raise InputError(
                f"The features of over {self._max_count:,} frames exceed the cache's limit. Raise "
                f"{LIMIT_VARIABLE}, lower frozen.streams, or set train.encoder=joint."
            )
        return rows


@dataclass(frozen=True)
class FeatureSet:
    features: np.ndarray
    arrays: dict[str, np.ndarray]
    """`digests` of the rows' frames, `seconds` of the computation, and what the creator added."""

    @cached_property
    def rows(self) -> dict[str, int]:
        return {digest: row for row, digest in enumerate(self.arrays["digests"].tolist())}


def open_feature_set(
    frames_digest: str,
    encoder: FrameEncoder,
    collect_frames: Callable[[UniqueFrames], dict[str, np.ndarray]],
    progress: Callable[[float], None],
) -> FeatureSet:
    """Map the features of the frames that `collect_frames` adds, computing those not yet cached."""
    with lock_entry(
        compute_digest(encoder.digest, frames_digest), lambda: progress(0)
    ) as directory:
        try:
            return _map_entry(directory, encoder.feature_count)
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            _create_entry(directory, encoder, collect_frames, progress)
            return _map_entry(directory, encoder.feature_count)


def _map_entry(directory: Path, feature_count: int) -> FeatureSet:
    with np.load(directory / "index.npz") as index:
        arrays = dict(index)
    shape = len(arrays["digests"]), feature_count
    return FeatureSet(
        np.asarray(np.memmap(directory / "features", np.float16, "r", shape=shape)), arrays
    )


def _create_entry(
    directory: Path,
    encoder: FrameEncoder,
    collect_frames: Callable[[UniqueFrames], dict[str, np.ndarray]],
    progress: Callable[[float], None],
) -> None:
    start_time, row_bytes, limit_bytes = (
        time.perf_counter(),
        2 * encoder.feature_count,
        get_limit_bytes(),
    )
    arrays = collect_frames(unique := UniqueFrames(limit_bytes // row_bytes))
    frames = unique.frames
    evict_entries(limit_bytes - len(frames) * row_bytes + measure_size(directory))
    try:
        with (directory / "features").open("ab") as file:
            first_row = file.tell() // (CHUNK_FRAME_COUNT * row_bytes) * CHUNK_FRAME_COUNT
            file.truncate(first_row * row_bytes)
            for row in range(first_row, len(frames), CHUNK_FRAME_COUNT):
                progress(row / len(frames))
                file.write(
                    encoder.encode(np.stack(frames[row : row + CHUNK_FRAME_COUNT])).tobytes()
                )
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"Cannot write {directory}: {error.strerror}.") from error
    arrays |= {
        "digests": np.array(list(unique.rows)),
        "seconds": np.array(time.perf_counter() - start_time),
    }
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    write_atomically(directory / "index.npz", buffer.getvalue())
