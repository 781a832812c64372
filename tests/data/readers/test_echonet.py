import numpy as np
import pytest

from osabench import InputError
from osabench.data.readers.echonet import rasterize_tracings
from support import files
from support.files import create_tracing

TRACINGS = {2: create_tracing(10, 14), 11: create_tracing(8, 17)}


@pytest.fixture
def root(tmp_path):
    tracings = {
        "0X1A": TRACINGS,
        "0X2B": {6: create_tracing(8, 17), 7: create_tracing(10, 14)},
        "0X9F": TRACINGS,
    }
    return files.write_echonet(
        tmp_path, tracings, {"0X1A": "TEST", "0X2B": "TRAIN", "0X3C": "TEST"}
    )


def compute_area(rows):
    return int(rasterize_tracings(np.array(rows, float), (24, 32)).sum())


def test_ed_is_the_larger_tracing_even_after_es(root):
    [clip] = files.open_small_dataset("echonet", root).splits["test"]
    assert (
        files.decode_frame_indices(clip.frames)
        == list(clip.source_numbers)
        == list(range(11, 1, -1))
    )
    assert {index: mask.sum() for index, mask in clip.masks.items()} == {0: 200, 9: 100}
    assert (clip.spacing, clip.source_length) == (None, 12)


def test_adjacent_ed_and_es_frames_are_repeated(root):
    [clip] = files.open_small_dataset("echonet", root).splits["train"]
    assert (files.decode_frame_indices(clip.frames), clip.labelled) == ([6] * 5 + [7] * 5, (0, 9))


def test_untraced_and_unlisted_videos_are_skipped_without_error(root):
    dataset = files.open_small_dataset("echonet", root)
    assert [case.id for case in dataset.skipped] == ["0X3C", "0X9F"]
    dataset.require_all_cases("test")


def test_multiple_tracings_are_merged_by_majority_vote():
    rows = create_tracing(8, 17) + create_tracing(10, 19) + create_tracing(12, 21)
    mask = rasterize_tracings(np.array(rows, float), (24, 32))
    assert (mask.sum(), np.flatnonzero(mask.any(0)).tolist()) == (20 * 10, list(range(10, 20)))
    assert compute_area(create_tracing(8, 17) + create_tracing(10, 14)) == 20 * 10
    assert compute_area(create_tracing(8, 17) + create_tracing(8, 17, chord_count=19)) == 20 * 10


@pytest.mark.parametrize("row_count", [16, 18])
def test_tracings_with_fewer_rows_are_rasterized(row_count):
    assert compute_area(create_tracing(8, 17, chord_count=row_count - 1)) == (row_count - 1) * 10


def test_out_of_bounds_coordinates_are_clipped():
    assert (compute_area(create_tracing(-4, 3)), compute_area(create_tracing(28, 120))) == (
        20 * 4,
        20 * 4,
    )


@pytest.mark.parametrize("variant", [*files.TEXT_VARIANTS, "suffixes", "decimal commas"])
def test_csv_variants_give_the_same_digest(root, variant):
    expected_digest, csv_paths = (
        files.open_small_dataset("echonet", root).digest,
        sorted(root.glob("*.csv")),
    )
    file_list, tracing_list = (path.read_text() for path in csv_paths)
    if variant == "suffixes":
        csv_paths[0].write_text(file_list.replace(",55.0", ".avi,55.0"))
        csv_paths[1].write_text(tracing_list.replace(".avi", ""))
    elif variant == "decimal commas":
        csv_paths[1].write_text(
            tracing_list.replace(",", ";").replace(".0", ",0").replace(".5", ",5")
        )
    else:
        files.rewrite_text_files(csv_paths, variant)
    assert files.open_small_dataset("echonet", root).digest == expected_digest


def test_truncated_test_video_raises(root):
    video = root / "Videos/0X1A.avi"
    content = video.read_bytes()
    video.write_bytes(content[: (content.index(b"movi") + content.index(b"idx1")) // 2])
    with pytest.raises(InputError, match=r"0X1A\.avi is truncated"):
        files.open_small_dataset("echonet", root).require_all_cases("test")
