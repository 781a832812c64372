import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from osabench import IGNORE_LABEL, InputError
from osabench.config import load_protocol
from osabench.data.cache import digest_clip
from osabench.data.readers import manifest
from osabench.utils.files import list_entries
from support import files
from support.beat import FRAMES, MASKS

OBLIQUE = nibabel.affines.from_matvec(
    Rotation.from_rotvec([0.2, -0.3, 0.4]).as_matrix() * [0.5, 0.4, 2], [10, -20, 30]
)
orientations = st.builds(
    lambda axes, signs: np.column_stack([axes, signs]),
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([1, -1])] * 3),
)


def create_image(values, affine=OBLIQUE):
    return nibabel.Nifti1Image(values.T, affine)


def read_clip(root, clip="clip.nii", masks="masks.nii", overrides=None, spacing=""):
    """`clip` and `masks` are NIfTI images, or the names of existing files."""
    names = []
    for name, source in (("clip.nii", clip), ("masks.nii", masks)):
        if not isinstance(source, str):
            nibabel.save(source, root / name)
        names.append(source if isinstance(source, str) else name)
    text = f"clip,masks,patient,split,ed,es,spacing\n{','.join(names)},p1,test,4,14,{spacing}\n"
    (root / "manifest.csv").write_text(text)
    dataset = files.open_small_dataset("manifest", root, overrides)
    dataset.require_all_cases("test")
    return dataset.splits["test"][0]


def assert_masks_equal(clip, expected=MASKS):
    np.testing.assert_array_equal([clip.masks[index] for index in range(24)], expected)


@given(orientations, st.booleans())
def test_affines_align_masks_on_every_axis(tmp_path_factory, orientation, has_time_axis):
    frames, masks = (values[:, None] if has_time_axis else values for values in (FRAMES, MASKS))
    reoriented = create_image(masks).as_reoriented(orientation)
    assert_masks_equal(read_clip(tmp_path_factory.mktemp("data"), create_image(frames), reoriented))


@given(orientations)
def test_nifti_masks_align_with_dicom(tmp_path_factory, orientation):
    root = tmp_path_factory.mktemp("data")
    files.write_dicom(
        root / "a.dcm",
        FRAMES,
        ImagePositionPatient=[1, 2, 3],
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
        PixelSpacing=[0.4, 0.5],
    )
    affine = np.array([[0, 0, 1, -1], [-0.5, 0, 0, -2], [0, -0.4, 0, 3], [0, 0, 0, 1]])
    masks = create_image(MASKS, affine).as_reoriented(orientation)
    assert_masks_equal(read_clip(root, "a.dcm", masks))


def test_flipped_masks_need_a_dicom_orientation(tmp_path):
    files.write_dicom(tmp_path / "a.dcm", FRAMES)
    masks = create_image(MASKS, np.diag([-0.5, -0.4, 1, 1]))
    assert_masks_equal(read_clip(tmp_path, "a.dcm", masks))
    with pytest.raises(InputError, match="states no orientation"):
        read_clip(tmp_path, "a.dcm", masks.as_reoriented([[0, 1], [1, -1], [2, 1]]))


@pytest.mark.parametrize(
    "change",
    [
        nibabel.affines.from_matvec(np.eye(3), [1, 0, 0]),
        nibabel.affines.from_matvec(np.eye(3), [0, 0, 1]),
        np.diag([1.1, 1, 1, 1]),
        np.diag([1, -1, 1, 1]),
        np.diag([1, 1, -1, 1]),
    ],
)
def test_grids_that_do_not_overlay_are_rejected(tmp_path, change):
    with pytest.raises(InputError, match="does not overlay"):
        read_clip(tmp_path, create_image(FRAMES), create_image(MASKS, OBLIQUE @ change))


@pytest.mark.parametrize(("affine", "warning_count"), [(None, 0), (np.eye(4), 1)])
def test_masks_without_geometry_are_matched_by_index(tmp_path, caplog, affine, warning_count):
    assert_masks_equal(read_clip(tmp_path, create_image(FRAMES), create_image(MASKS, affine)))
    assert caplog.text.count("identity affine") == warning_count


@pytest.mark.parametrize("dtype", ["i2", "u1"])
def test_scaled_labels_are_rounded(tmp_path, dtype):
    labels = MASKS + MASKS[14]
    (masks := create_image(labels.astype(float))).set_data_dtype(dtype)
    overrides = {"data.structures": ["LV", "LA"]}
    assert_masks_equal(read_clip(tmp_path, create_image(FRAMES), masks, overrides), labels)
    with pytest.raises(InputError, match=r"unknown label 0\.9"):
        read_clip(tmp_path, masks=create_image(0.9 * MASKS))


def test_alpha_masks_give_their_areas(tmp_path):
    images = {f"{t}.png": np.dstack([0 * MASKS[t]] * 3 + [255 * MASKS[t]]) for t in (4, 14)}
    files.write_images(tmp_path / "masks", images)
    clip = read_clip(tmp_path, create_image(FRAMES), "masks")
    assert {index: mask.sum() for index, mask in clip.masks.items()} == {4: 582, 14: 289}


def test_lossy_mask_video_is_rejected(tmp_path):
    files.write_timed_video(tmp_path / "masks.mp4", MASKS)
    with pytest.raises(InputError, match="need a lossless codec"):
        read_clip(tmp_path, create_image(FRAMES), "masks.mp4")


def test_repeated_avi_frames_warn_from_the_cache_too(tmp_path, caplog):
    ticks = [0, *range(4, 24)]
    files.write_timed_video(tmp_path / "a.avi", FRAMES[ticks], ticks, "ffv1", "gray")
    for _ in range(2):
        assert len(read_clip(tmp_path, "a.avi", create_image(MASKS, None)).frames) == 24
    assert caplog.text.count("a.avi: Its AVI file has repeated frames") == 2


def test_stated_spacing_resolves_the_default_and_changes_no_digest(tmp_path, caplog):
    files.write_nifti(tmp_path / "masks.nii", MASKS, (1, 1))
    files.write_nifti(tmp_path / "clip.nii", FRAMES, (1, 1))
    assert (read_clip(tmp_path, spacing="1").spacing, caplog.text) == ((1, 1), "")
    ambiguous = read_clip(tmp_path)
    assert "ambiguous" in caplog.text
    files.write_nifti(tmp_path / "clip.nii", FRAMES, (1, 1), "unknown")
    assert digest_clip(read_clip(tmp_path)) == digest_clip(ambiguous)


@pytest.mark.parametrize(
    ("structures", "expected"), [(["LV", "RV"], [1, 2]), (["RV", "LV"], [2, 1]), (["LV"], [1, 0])]
)
def test_labels_map_values_to_structures(tmp_path, structures, expected):
    stored = 3 * MASKS
    stored[:, 0, :3] = 1, 2, 255
    labels = {3: "LV", 1: "RV", 2: "background", 255: "Ignore"}
    overrides = {"data.labels": labels, "data.structures": structures}
    clip = read_clip(tmp_path, create_image(FRAMES), create_image(stored), overrides)
    masks = expected[0] * MASKS
    masks[:, 0, :3] = expected[1], 0, IGNORE_LABEL
    assert_masks_equal(clip, masks)
    with pytest.raises(InputError, match="unknown label 1"):
        read_clip(tmp_path, overrides={"data.labels": {3: "LV"}})


@pytest.mark.parametrize(
    ("protocol", "labels", "message"),
    [
        ("manifest", {3: "lv"}, "no value for LV"),
        ("manifest", {"LV": 3}, "data.labels"),
        ("camus", {3: "LV"}, "no effect"),
    ],
)
def test_invalid_labels_are_rejected(protocol, labels, message):
    with pytest.raises(InputError, match=message):
        load_protocol(protocol, {"data.labels": labels})


def test_labels_replace_those_of_the_base(tmp_path):
    (tmp_path / "a.yaml").write_text("_base_: manifest\ndata: {labels: {3: LV, 1: RV}}")
    assert load_protocol(tmp_path / "a.yaml", {"data.labels": {2: "LV"}}).data.labels == {2: "LV"}


def test_each_directory_is_listed_once(tmp_path, monkeypatch):
    (tmp_path / "clips").mkdir()
    for index in range(20):
        (tmp_path / f"clips/c{index}.nii.gz").touch()
    rows = "".join(f"Clips/C{index}.nii,Clips/C{index}.nii,p{index},train\n" for index in range(20))
    (tmp_path / "manifest.csv").write_text("clip,masks,patient,split\n" + rows)
    listed = []
    monkeypatch.setattr(manifest, "list_entries", lambda p: listed.append(p) or list_entries(p))
    cases = list(manifest.list_cases(load_protocol("manifest").data, tmp_path / "manifest.csv"))
    assert [case.files[0].name for case in cases] == [f"c{index}.nii.gz" for index in range(20)]
    assert listed == [tmp_path, tmp_path / "clips"]
