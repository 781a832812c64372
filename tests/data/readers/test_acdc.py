import numpy as np
import pytest

from osabench.clinical.survey import summarize_dataset
from osabench.config import load_protocol
from support import files


@pytest.fixture
def root(tmp_path):
    return files.write_acdc(tmp_path / "ACDC")


def test_slices_are_clips_and_every_fifth_patient_is_in_val(root):
    splits = files.open_small_dataset("acdc", root).splits
    assert [len(clips) for clips in splits.values()] == [12, 3, 3]
    assert {clip.patient for clip in splits["val"]} == {"patient005"}
    first, _, empty = splits["test"]
    assert np.bincount(first.masks[first.ed].ravel())[1:].tolist() == [16, 0, 100]
    assert not empty.masks[0].any()
    assert (first.spacing, first.thickness) == ((1.25, 1.5), 10)
    assert (first.frames[1].min(), empty.frames[0].max()) == (0, 255)


@pytest.mark.parametrize("numbers", [(1, 2, 3, 4, 74, 76), (1, 2, 3, 74, 76)])
def test_duplicate_patients_both_train(tmp_path, numbers):
    splits = files.open_small_dataset("acdc", files.write_acdc(tmp_path, numbers=numbers)).splits
    assert {clip.patient for clip in splits["train"]} == {f"patient{n:03d}" for n in numbers}


def test_real_data_opens_without_a_leak(real_data):
    splits = files.open_small_dataset("acdc", real_data / "acdc").splits
    assert [len({clip.patient for clip in clips}) for clips in splits.values()] == [49, 11, 20]


def test_ef_is_computed_from_lv_voxel_counts(root):
    summary = summarize_dataset(files.open_small_dataset("acdc", root), load_protocol("acdc"))
    assert {row["ef"] for row in summary["patients"]} == {75}


def test_intermediate_frames_are_read_from_the_4d_file(root):
    clip = files.open_small_dataset("acdc", root, {"data.frames": 3}).splits["test"][0]
    assert (clip.source_numbers, clip.labelled) == ((3, 2, 1), (0, 2))
    # Slice 0 of volume t has the value 35 + 100 t, and the stack's range is [35, 475].
    assert clip.frames[:, 0, 0].tolist() == [round(255 * 100 * t / 440) for t in (3, 2, 1)]


def test_unit_zooms_with_unknown_unit_give_no_spacing(tmp_path):
    root = files.write_acdc(tmp_path, zooms=(1, 1, 1), unit="unknown")
    assert files.open_small_dataset("acdc", root).splits["test"][0].spacing is None


def test_parent_and_child_directories_give_the_same_digest(root):
    expected_digest = files.open_small_dataset("acdc", root).digest
    files.add_macos_metadata(root)
    directories = [root.parent, root / "database", root / "database/training"]
    assert {files.open_small_dataset("acdc", directory).digest for directory in directories} == {
        expected_digest
    }
