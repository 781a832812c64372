import csv
import hashlib
import json
import stat
import weakref
from fractions import Fraction
from pathlib import Path

import av
import nibabel
import numpy as np
import pytest
from PIL import Image

from osabench import InputError
from osabench.clinical.prediction import OUTLINE_COLOURS, find_outlines, predict_clip
from osabench.clinical.predictor import Predictor
from osabench.media.formats import open_recording
from osabench.media.recording import Recording
from support import files, tiny
from support.beat import FRAMES
from support.segmenters import Threshold


def generate_frames(frame_count):
    """An ellipse with semi-axes from 40 x 25 to 35 x 18 mm, at 0.5 mm spacing and period 20."""
    y, x = np.ogrid[-50:50:0.5, -40:40.5:0.5]
    return np.stack(
        [
            np.uint8(200) * ((y / (35 + 5 * filling)) ** 2 + (x / (18 + 7 * filling)) ** 2 <= 1)
            for filling in (1 + np.cos(2 * np.pi * np.arange(frame_count) / 20)) / 2
        ]
    )


def run_prediction(clip, output_root, progress=lambda fraction: None, **calibration):
    predictor = Predictor("threshold", tiny.create_protocol(), Threshold(256).stream_masks)
    return predict_clip(predictor, clip, output_root, progress, **calibration)


def test_calibrated_dicom_gives_volumes_and_no_patient_field(tmp_path):
    clip = files.write_dicom(
        tmp_path / "IM1",
        generate_frames(38),
        regions=[files.create_calibrated_region(0.05, 0.05)],
        FrameTime=40,
    )
    summary = run_prediction(clip, tmp_path / "out")
    assert [(beat["ed"], beat["es"]) for beat in summary["beats"]] == [(0, 10), (20, 30)]
    beat = summary["beats"][1]
    assert (beat["edv_ml"], beat["esv_ml"], beat["ef"]) == pytest.approx(
        (104.7, 47.5, 54.6), rel=0.02
    )
    directory = tmp_path / "out/IM1"
    assert json.loads((directory / "summary.json").read_text())["ef"] == summary["ef"]
    mask = np.asarray(Image.open(directory / "masks/000010.png"))
    assert np.mean(mask == (generate_frames(11)[10] > 0)) > 0.995
    assert len(open_recording(directory / "overlay.mp4").read_frames()) == 38
    assert not any(b"secret" in path.read_bytes().lower() for path in directory.rglob("*.*"))


def test_nifti_masks_preserve_geometry_and_outputs_are_not_overwritten(tmp_path):
    clip = files.write_nifti(tmp_path / "a.nii.gz", generate_frames(5))
    first, second = run_prediction(clip, tmp_path), run_prediction(clip, tmp_path)
    assert (first["out"], second["out"]) == (str(tmp_path / "a"), str(tmp_path / "a-2"))
    assert (first["ef"], first["note"]) == (None, "No whole beat was found, so there is no EF.")
    masks, source = nibabel.load(tmp_path / "a/masks.nii.gz"), nibabel.load(clip)
    np.testing.assert_array_equal(masks.affine, source.affine)
    assert np.mean(masks.get_fdata() == (source.get_fdata() > 0)) > 0.995


def test_outlines_colour_only_the_boundary_of_each_structure():
    mask = files.create_box(5, label=2)
    actual, expected = np.zeros((2, *mask.shape, 3))
    expected[2:7, 4:9] = OUTLINE_COLOURS[1]
    expected[3:6, 5:8] = 0
    rows, columns, colours = find_outlines(mask)
    actual[rows, columns] = colours
    np.testing.assert_array_equal(actual, expected)


def test_no_ventricle_gives_no_ef(tmp_path):
    summary = run_prediction(files.write_video(tmp_path / "a.avi", files.create_ramp(9)), tmp_path)
    assert (summary["ef"], summary["note"]) == (None, "No ventricle was found, so there is no EF.")


def test_truncated_clip_leaves_no_output(tmp_path):
    clip = files.truncate_file(
        files.write_video(tmp_path / "a.avi", generate_frames(40)[:, :, :160])
    )
    with pytest.raises(InputError, match="is truncated"):
        run_prediction(clip, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_implausible_volume_is_omitted_from_all_outputs(tmp_path):
    clip = files.write_dicom(tmp_path / "IM1", generate_frames(18), PixelSpacing=[1.5, 1.5])
    summary = run_prediction(clip, tmp_path / "out")
    assert (summary["ef"], summary["beats"]) == (None, [])
    assert "volume above" in summary["note"]
    with (tmp_path / "out/IM1/area.csv").open(encoding="utf-8") as file:
        assert {row["volume_ml"] for row in csv.DictReader(file)} == {""}


def test_only_the_overlay_is_blanked_outside_the_imaging_region(tmp_path):
    frames = generate_frames(2)
    frames[:, 2:9, 20:140] = 255
    outputs = []
    for regions in ([], [files.create_region((4, 16, 156, 195))]):
        clip = files.write_dicom(tmp_path / "IM1", frames, regions=regions)
        summary = run_prediction(clip, tmp_path / "out")
        assert summary["overlay_blanked"] == bool(regions)
        directory = Path(summary["out"])
        outputs.append(
            [open_recording(directory / n).read_frames() for n in ("overlay.mp4", "masks")]
        )
    (unblanked, unblanked_masks), (blanked, blanked_masks) = outputs
    assert blanked[:, :12].max() < 8 < unblanked[:, 5, 80].min()
    assert blanked[:, 100, 80] == pytest.approx(200, abs=4)
    np.testing.assert_array_equal(blanked_masks, unblanked_masks)


def test_output_is_hidden_until_complete_and_private(tmp_path):
    clip, output_root = (
        files.write_video(tmp_path / "a.avi", files.create_ramp(2)),
        tmp_path / "out",
    )
    paths = set()
    run_prediction(clip, output_root, lambda fraction: paths.update(output_root.iterdir()))
    assert [path.name[0] for path in paths] == ["."]
    assert list(output_root.iterdir()) == [output_root / "a"]
    assert stat.S_IMODE((output_root / "a").stat().st_mode) == 0o700


def test_summary_identifies_a_file_with_a_non_latin_name(tmp_path):
    clip = files.write_video(tmp_path / "心臓.avi", files.create_ramp(2))
    summary = run_prediction(clip, tmp_path / "out")
    text = Path(summary["out"], "summary.json").read_text()
    expected = {"clip": clip.name, "input_name": clip.name}
    expected["input_sha256"] = hashlib.sha256(clip.read_bytes()).hexdigest()
    assert expected.items() <= json.loads(text).items()
    assert expected.items() <= summary.items()
    assert str(tmp_path) not in text


def test_summary_identifies_a_directory_of_frames(tmp_path, monkeypatch):
    images = dict(zip(["2.png", "10.png"], files.create_ramp(2), strict=True))
    monkeypatch.chdir(files.write_images(tmp_path / "frames", images))
    Path("notes.txt").write_text("not a frame")
    summary = run_prediction(Path(), tmp_path / "out")
    expected = hashlib.sha256(b"".join(Path(name).read_bytes() for name in images)).hexdigest()
    assert (summary["input_name"], summary["input_sha256"]) == ("frames", expected)


def read_area_rows(summary):
    with Path(summary["out"], "area.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_variable_rate_keeps_the_beat_and_its_times(tmp_path):
    clip = files.write_timed_video(tmp_path / "a.mp4", FRAMES, [0, *range(150, 173)], qp="0")
    summary = run_prediction(clip, tmp_path)
    assert [(beat["ed"], beat["es"]) for beat in summary["beats"]] == [(4, 14)]
    assert (summary["fps"], summary["ef"]) == (pytest.approx(30), pytest.approx(64.7, abs=0.5))
    assert float(read_area_rows(summary)[14]["seconds"]) == pytest.approx(5.433, abs=1e-3)
    overlay = open_recording(tmp_path / "a/overlay.mp4")
    assert overlay.get_time(14) == pytest.approx(5.433, abs=1e-3)


def test_pixel_aspect_ratio_reaches_ef_and_overlay(tmp_path):
    def configure(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    # Only the width contracts. It is the long axis at 2:1, so the volume is linear in it.
    y, x = np.ogrid[-32:32, -20:20]
    half_widths = 9 + 2 * np.cos(2 * np.pi * (np.arange(24) - 4) / 20)[:, None, None]
    frames = np.uint8(200) * ((y / 13) ** 2 + (x / half_widths) ** 2 <= 1)
    clip = files.write_timed_video(tmp_path / "a.mp4", frames, configure=configure, qp="0")
    summary = run_prediction(clip, tmp_path)
    assert summary["spacing"] is None
    assert summary["ef"] == pytest.approx(100 * (1 - 7 / 11), abs=3)
    with av.open(str(tmp_path / "a/overlay.mp4")) as container:
        assert container.streams.video[0].sample_aspect_ratio == 2


def test_stated_spacing_and_fps_calibrate_a_clip(tmp_path):
    clip = files.write_nifti(tmp_path / "a.nii", generate_frames(18), (1, 1))
    ambiguous = run_prediction(clip, tmp_path)
    assert (ambiguous["spacing"], ambiguous["beats"][0]["edv_ml"]) == (None, None)
    assert "--spacing" in ambiguous["warnings"][0]
    summary = run_prediction(clip, tmp_path, spacing=(0.5, 0.5), fps=25)
    assert summary["beats"][0]["edv_ml"] == pytest.approx(104.7, rel=0.02)
    assert (summary["warnings"], read_area_rows(summary)[10]["seconds"]) == ([], "0.4")


def test_replacing_the_files_own_rate_warns(tmp_path):
    clip = files.write_video(tmp_path / "a.avi", files.create_ramp(3))
    summary = run_prediction(clip, tmp_path, fps=20)
    assert summary["warnings"] == ["--fps replaces the file's own value, 50.0."]
    assert read_area_rows(summary)[2]["seconds"] == "0.1"


@pytest.mark.parametrize("frame_ms", [1e-4, 20, 1e9])
def test_overlay_has_every_frame_at_any_rate(tmp_path, frame_ms):
    run_prediction(files.write_dicom(tmp_path / "a.dcm", FRAMES, FrameTime=frame_ms), tmp_path)
    overlay = open_recording(tmp_path / "a/overlay.mp4")
    assert len(overlay.read_frames()) == 24
    assert frame_ms != 20 or overlay.fps == 50


def test_frames_are_released_while_the_clip_streams(tmp_path, monkeypatch):
    references, live_counts, iter_frames = [], [], Recording.iter_frames

    def track_frames(recording):
        for frame in iter_frames(recording):
            references.append(weakref.ref(frame))
            yield frame

    monkeypatch.setattr(Recording, "iter_frames", track_frames)
    clip = files.write_video(tmp_path / "a.avi", np.zeros((300, 16, 16), np.uint8))
    run_prediction(
        clip, tmp_path, lambda _: live_counts.append(sum(r() is not None for r in references))
    )
    assert len(references) == 300 and max(live_counts) < 150
