import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from osabench import InputError
from osabench.data.feature_cache import evict_entries, lock_entry, measure_size
from osabench.data.feature_set import FrameEncoder, open_feature_set

FEATURE_COUNT = 4096
FRAMES = np.arange(100, dtype=np.uint8)[:, None, None] * np.ones((2, 2), np.uint8)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("OSABENCH_CACHE", str(tmp_path))
    return tmp_path / "features"


def open_features(encoded, key="frames", frames=FRAMES, fail_after=None):
    """Each feature of a frame is its grey level. `encoded` records the frames that are computed."""

    def encode_frames(chunk):
        if len(encoded) == fail_after:
            raise KeyboardInterrupt
        encoded.extend(chunk[:, 0, 0])
        return np.repeat(chunk[:, 0, :1], FEATURE_COUNT, 1).astype(np.float16)

    def collect_frames(unique):
        return {"rows": np.array(unique.add_frames(frames))}

    encoder = FrameEncoder("encoder", FEATURE_COUNT, encode_frames)
    return open_feature_set(key, encoder, collect_frames, lambda fraction: None)


def test_equal_frames_are_encoded_once_even_by_concurrent_users():
    encoded, frames = [], FRAMES[[3, 5, 3, 3, 9, 5]]
    with ThreadPoolExecutor(3) as pool:
        for features in pool.map(lambda _: open_features(encoded, frames=frames), range(3)):
            assert features.features[features.arrays["rows"], -1].tolist() == [3, 5, 3, 3, 9, 5]
    assert encoded == [3, 5, 9]


@pytest.mark.parametrize("fault", ["interrupted", "truncated", "corrupt index"])
def test_incomplete_entry_resumes(cache_directory, fault):
    if fault == "interrupted":
        with pytest.raises(KeyboardInterrupt):
            open_features([], fail_after=64)
    else:
        open_features([])
        os.truncate(*cache_directory.glob("*/features"), 70 * 2 * FEATURE_COUNT + 1)
        if fault == "corrupt index":
            os.truncate(*cache_directory.glob("*/index.npz"), 50)
    features = open_features(encoded := [])
    assert (encoded, features.features[:, 0].tolist()) == (list(range(64, 100)), list(range(100)))


def test_least_recently_used_entry_is_evicted(cache_directory, monkeypatch):
    monkeypatch.setenv("OSABENCH_CACHE_GB", str(2e6 / 2**30))
    _, evicted = open_features([], "a"), open_features([], "b")
    for directory in cache_directory.glob("*/"):
        os.utime(directory, (0, 0))
    for key in "ac":
        open_features([], key)
    assert measure_size(cache_directory) <= 2e6
    assert evicted.features[:, 0].tolist() == list(range(100))
    open_features(kept := [], "a")
    open_features(recomputed := [], "b")
    assert (len(kept), len(recomputed)) == (0, 100)


def test_locked_entry_is_not_evicted():
    with lock_entry("0" * 16, lambda: None) as directory:
        (directory / "file").write_text("content")
        evict_entries(0)
        assert (directory / "file").exists()
    evict_entries(0)
    assert not directory.exists()


@pytest.mark.parametrize(
    ("limit", "message"), [("0.0001", "exceed the cache's limit"), ("big", "not 'big'")]
)
def test_invalid_or_exceeded_limit_is_refused_before_encoding(monkeypatch, limit, message):
    monkeypatch.setenv("OSABENCH_CACHE_GB", limit)
    with pytest.raises(InputError, match=message):
        open_features(encoded := [])
    assert not encoded
