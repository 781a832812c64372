import nibabel
import numpy as np
import pytest

from osabench import InputError
from support import files


@pytest.fixture
def root(tmp_path):
    return files.write_camus(tmp_path / "CAMUS_public")


def test_clips_are_ordered_from_ed_to_es_and_use_the_phase_masks(root):
    forward, backward = files.open_small_dataset("camus", root, {"data.frames": 3}).splits["test"]
    assert (
        files.decode_frame_indices(forward.frames),
        files.decode_frame_indices(backward.frames),
    ) == ([0, 2, 4], [4, 2, 0])
    assert (backward.source_numbers, backward.source_length, backward.labelled) == (
        (4, 2, 0),
        5,
        (0, 2),
    )
    assert [mask.sum() for mask in backward.masks.values()] == [144, 81, 64]
    assert (backward.source_shape, backward.spacing, backward.quality) == (
        (24, 32),
        (0.25, 0.5),
        "Good",
    )


def test_missing_sequences_load_as_stills_and_the_error_suggests_it(root):
    for path in root.rglob("*half_sequence*"):
        path.unlink()
    clip = files.open_small_dataset("camus-stills", root).splits["test"][1]
    assert (files.decode_frame_indices(clip.frames), clip.source_numbers) == ([4, 0], (0, 1))
    with pytest.raises(InputError, match=r"half_sequence.*camus-stills"):
        files.open_small_dataset("camus", root).require_all_cases("test")


def test_labels_follow_the_order_of_data_structures(root):
    clip = files.open_small_dataset("camus-stills", root, {"data.structures": ["LA", "LV"]}).splits[
        "test"
    ][0]
    assert np.bincount(clip.masks[0].ravel())[1:].tolist() == [128, 144]


@pytest.mark.parametrize("variant", files.TEXT_VARIANTS)
def test_text_variants_give_the_same_digest(root, variant):
    expected_digest = files.open_small_dataset("camus", root).digest
    files.rewrite_text_files([*root.rglob("*.cfg"), *root.rglob("*.txt")], variant)
    assert files.open_small_dataset("camus", root).digest == expected_digest


def test_copies_and_adjacent_directories_give_the_same_digest(root, tmp_path_factory):
    copy_root = files.write_camus(tmp_path_factory.mktemp("other") / "CAMUS", ".nii")
    files.add_macos_metadata(copy_root)
    directories = [root, root.parent, root / "database_nifti", copy_root]
    assert (
        len({files.open_small_dataset("camus", directory).digest for directory in directories}) == 1
    )


def test_invalid_directory_error_lists_the_layout(tmp_path):
    for directory in (None, tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="database_split/subgroup_"):
            files.open_small_dataset("camus", directory)
    (tmp_path / "patient0001_2CH_ED.mhd").touch()
    with pytest.raises(InputError, match="NIfTI release"):
        files.open_small_dataset("camus", tmp_path)


def test_patient_in_two_splits_is_rejected(root):
    (root / "database_split/subgroup_testing.txt").write_text("patient0003\npatient0001\n")
    with pytest.raises(InputError, match="patient0001 is in both"):
        files.open_small_dataset("camus", root)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (files.truncate_file, "truncated"),
        (lambda path: files.write_nifti(path, files.create_box(5, (24, 30))), "is 30 x 24"),
        (lambda path: files.write_nifti(path, files.create_box(5, label=7)), "unknown label 7"),
        (lambda path: path.unlink(), "is missing"),
    ],
)
def test_corrupt_file_is_skipped_in_train_and_raises_in_test(root, corrupt, message):
    for patient in ("patient0001", "patient0003"):
        corrupt(root / f"database_nifti/{patient}/{patient}_2CH_ES_gt.nii.gz")
    dataset = files.open_small_dataset("camus", root)
    assert [case.id for case in dataset.skipped] == ["patient0001_2CH", "patient0003_2CH"]
    dataset.require_clips("train")
    with pytest.raises(InputError, match=f"patient0003_2CH_ES_gt.nii.gz.*{message}"):
        dataset.require_all_cases("test")


def test_train_and_val_do_not_read_test_files(root):
    before = files.open_small_dataset("camus", root, splits=["train", "val"])
    for path in (root / "database_nifti/patient0003").iterdir():
        path.write_bytes(b"")
    after = files.open_small_dataset("camus", root, splits=["train", "val"])
    assert (after.digest, after.skipped) == (before.digest, [])


def test_cache_is_rebuilt_after_truncation_or_source_change(root):
    first = files.open_small_dataset("camus", root)
    expected_frames = first.splits["val"][0].frames.copy()
    files.truncate_file(first.splits["val"].paths[0])
    rebuilt = files.open_small_dataset("camus", root)
    assert rebuilt.digest == first.digest
    np.testing.assert_array_equal(rebuilt.splits["val"][0].frames, expected_frames)
    files.write_nifti(
        root / "database_nifti/patient0002/patient0002_2CH_ES_gt.nii.gz", files.create_box(7)
    )
    assert files.open_small_dataset("camus", root).splits["val"][0].masks[14].sum() == 49


def test_real_es_to_ed_sequence_is_reversed(real_data):
    clips = {
        clip.id: clip
        for clip in files.open_small_dataset(
            "camus", real_data / "camus-video", splits=["test"]
        ).splits["test"]
    }
    clip = clips["patient0009_4CH"]
    assert (clip.source_numbers[0], clip.source_numbers[-1], clip.spacing) == (
        18,
        0,
        (0.308, 0.308),
    )
    assert clip.masks[clip.ed].sum() > clip.masks[clip.es].sum()


def test_reoriented_files_give_the_same_digest(tmp_path):
    root = files.write_camus(tmp_path / "camus")
    expected_digest = files.open_small_dataset("camus", root).digest
    for path in root.glob("**/*_gt.nii.gz"):
        image = nibabel.load(path)
        volume = nibabel.Nifti1Image(np.atleast_3d(image.dataobj), image.affine)
        nibabel.save(volume.as_reoriented([[1, -1], [0, 1], [2, -1]]), path)
    assert files.open_small_dataset("camus", root).digest == expected_digest
