import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench import InputError
from osabench.data.readers.csv_file import read_csv_rows
from support import files
from support.files import create_box, create_ramp

MANIFEST = """\
clip,masks,patient,split,view,spacing,ed,es
a/cine.avi,a/masks,p1,train,4CH,0.5,1,4
b/frames,b/masks,p2,val,,0.3 x 0.4,,
c/cine.nii.gz,c/masks.nii.gz,p3,test,2CH,,0,2
d/IM0001,d/masks,p4,test,,,,
"""


@pytest.fixture
def root(tmp_path):
    files.write_video(tmp_path / "a/cine.avi", create_ramp(6))
    files.write_images(tmp_path / "a/masks", {"1.png": create_box(10), "4.png": create_box(5)})
    files.write_images(
        tmp_path / "b/frames", {f"f{n}.png": frame for n, frame in enumerate(create_ramp(11), 1)}
    )
    files.write_images(
        tmp_path / "b/masks", {"m2.png": create_box(10), "m10.png": np.dstack([create_box(5)] * 3)}
    )
    files.write_nifti(tmp_path / "c/cine.nii.gz", create_ramp(3))
    files.write_nifti(
        tmp_path / "c/masks.nii.gz", np.stack([create_box(10), create_box(0), create_box(5)])
    )
    files.write_images(tmp_path / "d/masks", {"1.png": create_box(10) > 0, "2.png": create_box(0)})
    files.write_dicom(tmp_path / "d/IM0001", create_ramp(2))
    (tmp_path / "manifest.csv").write_text(MANIFEST)
    return tmp_path


def test_all_clip_and_mask_formats_are_decoded(root):
    dataset = files.open_small_dataset("manifest", root)
    clips = [clip for split in dataset.splits.values() for clip in split]
    assert [files.decode_frame_indices(clip.frames) for clip in clips] == [
        list(range(n)) for n in (6, 11, 3, 2)
    ]
    areas = [{index: mask.sum() for index, mask in clip.masks.items()} for clip in clips]
    assert areas == [{1: 100, 4: 25}, {1: 100, 9: 25}, {0: 100, 2: 25}, {0: 100, 1: 0}]
    assert [clip.spacing for clip in clips] == [(0.5, 0.5), (0.3, 0.4), (0.25, 0.5), None]


@pytest.mark.parametrize("variant", [*files.TEXT_VARIANTS, "windows"])
def test_manifest_variants_give_the_same_digest(root, variant):
    expected_digest = files.open_small_dataset("manifest", root).digest
    if variant == "windows":
        text = (
            MANIFEST.replace("/", "\\")
            .replace(".nii.gz", ".nii")
            .replace(",", ";")
            .replace("0.", "0,")
            .replace(";4\n", ";4,00E+00\n")
        )
        (root / "manifest.csv").write_text(f"My study\n{text};;;;;;;\n")
        files.add_macos_metadata(root)
    else:
        files.rewrite_text_files([root / "manifest.csv"], variant)
    assert files.open_small_dataset("manifest", root / "manifest.csv").digest == expected_digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("patient,", "subject,", "requires a header"),
        ("p3,test", "P1,test", "p1 is in both"),
        (",val,", ",dev,", "line 3: split is 'dev'"),
        ("0.5,1,4", "0,5,1,4", "line 2: more cells"),
        ("0.5,1,4", "0.5,1,", "line 2: ed and es must be"),
        ("0.5,1,4", "0.5,1.000,4", "line 2: ed is '1.000'"),
        ("0.3 x 0.4", "fine", "line 3: spacing"),
        ("d/IM0001", "a/cine.avi", "already listed on line 2"),
        ("2CH,,0,2", "2CH,,1,3", "Indices are 0-based"),
        ("2CH,,0,2", "2CH,,2,0", "larger at es 0 than at ed 2"),
        ("d/masks", "a/masks/../../b/masks/../../c/masks.nii.gz", "has 3 frames, but IM0001 has 2"),
        ("c/masks.nii.gz", "a/masks", r"4\.png does not identify a unique frame"),
        ("d/IM0001", "d/IM0002", "IM0002"),
    ],
)
def test_invalid_manifest_error_names_the_cause(root, old, new, message):
    (root / "manifest.csv").write_text(MANIFEST.replace(old, new))
    with pytest.raises(InputError, match=message):
        files.open_small_dataset("manifest", root).require_all_cases("test")


def test_larger_es_area_is_accepted_for_the_atrium(root):
    (root / "manifest.csv").write_text(MANIFEST.replace("2CH,,0,2", "2CH,,2,0"))
    assert not files.open_small_dataset("manifest", root, {"data.structures": ["LA"]}).skipped


def test_unknown_column_warns_only_if_an_optional_column_is_absent(root, caplog):
    (root / "manifest.csv").write_text(
        MANIFEST.replace(",es", ",es,age").replace(",4\n", ",4,61\n")
    )
    files.open_small_dataset("manifest", root)
    assert not caplog.text
    (root / "manifest.csv").write_text(MANIFEST.replace("spacing", "pixel_spacing"))
    files.open_small_dataset("manifest", root)
    assert "ignored the columns pixel_spacing. Absent optional columns: spacing" in caplog.text


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (create_box(3, label=2), "unknown label 2"),
        (create_box(3, (9, 9)), "is 9 x 9"),
        (np.dstack([create_box(3), create_box(0), create_box(0)]), "colour"),
    ],
)
def test_invalid_mask_error_names_the_file(root, mask, message):
    files.write_images(root / "d/masks", {"2.png": mask})
    with pytest.raises(InputError, match=rf"2\.png.*{message}"):
        files.open_small_dataset("manifest", root).require_all_cases("test")


cells = st.text("ab,;\t\"' é\n", min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells), max_size=5), st.sampled_from(",;\t"))
def test_csv_rows_round_trip(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("csv") / "rows.csv"
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([("First", "Second"), *rows])
    assert [
        (row.get_text("first"), row.get_text("second"))
        for row in read_csv_rows(path, ["first", "second"])
    ] == rows
