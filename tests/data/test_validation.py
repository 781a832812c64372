import stat
from dataclasses import dataclass, replace

import numpy as np
import pytest

import osabench
from osabench import Clip, InputError
from osabench.data.cache import find_case, get_cache_directory, write_case
from osabench.data.readers.phantom import simulate_clip
from osabench.data.validation import summarize_clip
from support import files, tiny


def write_manifest(root, clips):
    """`clips` are (split, Clip), and each gets a patient id of its own."""
    rows = ["clip,masks,patient,split"]
    for index, (split, clip) in enumerate(clips):
        files.write_nifti(root / f"clip{index}.nii", clip.frames)
        files.write_nifti(root / f"masks{index}.nii", np.stack(list(clip.masks.values())))
        rows.append(f"clip{index}.nii,masks{index}.nii,p{index},{split}")
    (root / "manifest.csv").write_text("\n".join(rows))
    return root


def scan_patient(patient):
    return simulate_clip(0, patient, "4CH")


@pytest.mark.parametrize("splits", [("train", "test"), ("train", "val"), ("val", "test")])
def test_clip_in_two_splits_is_refused(tmp_path, splits):
    write_manifest(tmp_path, [(split, scan_patient("a")) for split in splits])
    with pytest.raises(InputError, match=f"{splits[1]} clip clip1 .* {splits[0]} clip clip0"):
        files.open_small_dataset("manifest", tmp_path)


def test_fingerprint_survives_frame_selection():
    clip = scan_patient("a")
    stills = replace(clip, frames=clip.frames[[clip.ed, clip.es]], ed=0, es=1)
    whole, ends = (summarize_clip(one, one).fingerprints for one in (clip, stills))
    assert set(ends) < set(whole)


@pytest.mark.parametrize(("patient", "split"), [("train0001", "train"), ("val0000", "val")])
def test_evaluate_refuses_clips_that_run_has_seen(comparison, tmp_path, patient, split):
    write_manifest(tmp_path, [("test", scan_patient(name)) for name in ("new", patient)])
    with pytest.raises(InputError, match=f"1 of the 2 test clips, such as clip1, .* {split} split"):
        osabench.evaluate(comparison.runs[0].path, "manifest", data=tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("region", [np.s_[:], np.s_[:4]], ids=["whole frame", "beside ones"])
def test_ignore_label_among_binary_masks_is_refused(tmp_path, split, region):
    clips = {name: scan_patient(name) for name in ("train", "test")}
    clips[split].masks[7][region] = 255
    write_manifest(tmp_path, clips.items())
    with pytest.raises(InputError, match=r"mask of clip., frame 7, contains the value 255"):
        files.open_small_dataset("manifest", tmp_path)


def test_white_masks_equal_binary_masks(tmp_path):
    clip = scan_patient("a")
    white = replace(clip, masks={index: 255 * mask for index, mask in clip.masks.items()})
    digests = {
        files.open_small_dataset(
            "manifest", write_manifest(tmp_path / name, [("test", one)])
        ).digest
        for name, one in {"binary": clip, "white": white}.items()
    }
    assert len(digests) == 1


def test_structure_in_no_mask_is_refused(tmp_path):
    write_manifest(tmp_path, [(split, scan_patient(split)) for split in ("train", "test")])
    with pytest.raises(InputError, match="No train mask contains the structure RV"):
        osabench.run(
            "osa",
            "manifest",
            data=tmp_path,
            overrides={"data.structures": ["LV", "RV"]},
            out=tmp_path,
        )


def test_cache_is_private_even_if_it_was_not():
    tiny.load_clips("val")
    (directory := get_cache_directory() / "clips").chmod(0o755)
    paths = [directory, *tiny.load_clips("val").paths]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


def test_new_clip_field_changes_no_digest(tmp_path):
    @dataclass(frozen=True)
    class FutureClip(Clip):
        vendor: str | None = None

    clip, digests = scan_patient("a"), []
    for one in (clip, FutureClip(**vars(clip)), FutureClip(**vars(clip), vendor="x")):
        write_case(tmp_path / "case", [(one, summarize_clip(clip, clip))])
        digests.append(find_case(tmp_path / "case")[0].digest)
    assert digests[0] == digests[1] != digests[2]
