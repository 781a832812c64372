from dataclasses import replace

import numpy as np
import pytest

from osabench import Case, Clip, InputError, Stream
from osabench.data.dataset import open_dataset
from osabench.data.plugin_outputs import validate_stream
from osabench.registry import Registry
from support import tiny

FRAMES = np.arange(3 * 8 * 8, dtype=np.uint8).reshape(3, 8, 8)
MASK = np.eye(8, dtype=np.uint8)
CLIP = Clip("a", "p", FRAMES, {0: MASK})


@pytest.fixture
def read_cases(monkeypatch):
    def open_test_split(*cases):
        monkeypatch.setattr("osabench.data.readers.phantom.list_cases", lambda *_: cases)
        dataset = open_dataset(tiny.create_protocol().data, None, ["test"], registry=Registry())
        dataset.require_all_cases("test")
        return dataset.splits["test"]

    return open_test_split


def create_case(**fields):
    return Case("a", "p", "test", lambda: replace(CLIP, **fields))


def test_case_without_files_or_metadata_is_never_stale(read_cases):
    [first], [second] = (read_cases(create_case(frames=FRAMES // n)) for n in (1, 2))
    assert (first.frames.max(), second.frames.max()) == (191, 95)


def test_numpy_values_are_accepted(read_cases):
    masks = {np.int64(1): MASK.astype(np.int64)}
    [clip] = read_cases(
        create_case(masks=masks, ed=np.int64(1), es=np.int64(2), spacing=np.array(0.5))
    )
    assert (clip.ed, clip.spacing, clip.masks[1].sum()) == (1, (0.5, 0.5), 8)


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([CLIP], "must yield Case"),
        ([Case("a", "p", "test", CLIP)], "a function `decode`"),
        ([Case("a", "p", "test", lambda: {}["frames"])], "failed on a: KeyError"),
        ([create_case(masks=[MASK])], "dict by frame index"),
        ([create_case(masks={0: 2 * MASK})], "values up to 2"),
        ([create_case(frames=FRAMES / 255)], "must be uint8"),
        ([create_case(ed=0, es=3)], "es=3"),
        ([create_case(), create_case(view="2CH")], "Several test clips have the id a"),
    ],
)
def test_invalid_reader_output_is_explained(read_cases, cases, message):
    with pytest.raises(InputError, match=message):
        read_cases(*cases)


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ((FRAMES, {0: MASK}), "must return a Stream"),
        (Stream(FRAMES, {0: 255 * MASK}), "values up to 255"),
        (Stream(FRAMES, {3: MASK}), "below 3"),
        (Stream(FRAMES / 255, {0: MASK}), "float64"),
        (Stream(np.stack([FRAMES] * 3, -1), {0: MASK}), r"uint8 \[H, W\]"),
    ],
)
def test_invalid_stream_is_explained(stream, message):
    with pytest.raises(InputError, match=f"track mine.*{message}"):
        validate_stream(stream, "mine", 2)
