import json
import shutil
import tracemalloc

import nibabel
import numpy as np
import pytest

import osabench
from osabench import InputError
from osabench.clinical.prediction import predict_clip
from osabench.clinical.predictor import Predictor
from osabench.config import load_protocol
from osabench.report.builder import build_chapter
from osabench.results.sections import group_into_sections
from osabench.tasks.segmentation import score_segmenter
from support import files, tiny
from support.beat import FRAMES, MASKS
from support.segmenters import Threshold

pytestmark = pytest.mark.usefixtures("no_report")
SMALL = {"data.size": 32, "stress.long_clips": 0}
MANIFEST = """\
clip,masks,patient,split,ed,es
a/cine.avi,masks.nii,p1,test,4,14
b/cine.avi,masks.nii,p2,test,4,14
c_0000.nii.gz,masks.nii,p3,test,4,14
frames,masks.nii,p4,test,4,14
train.nii,masks.nii,p5,train,4,14
"""
NAMES = ["a/cine.nii.gz", "b_cine.nii", "C.nii.gz", "frames.nii.gz"]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data"
    files.write_video(root / "a/cine.avi", FRAMES)
    files.write_video(root / "b/cine.avi", np.roll(FRAMES, 3, 1))
    files.write_nifti(root / "c_0000.nii.gz", np.roll(FRAMES, 2, 2))
    files.write_images(root / "frames", {f"{n}.png": f for n, f in enumerate(FRAMES[::-1], 1)})
    files.write_nifti(root / "train.nii", FRAMES // 2)
    files.write_nifti(root / "masks.nii", MASKS)
    (root / "manifest.csv").write_text(MANIFEST)
    return root


def score_masks(directory, data, protocol="manifest", overrides=None):
    overrides = SMALL | (overrides or {})
    out = directory.parent / "runs"
    return osabench.score(directory, "tool", protocol, data=data, overrides=overrides, out=out)


def write_masks(directory, masks=MASKS, names=NAMES):
    for name in names:
        files.write_nifti(directory / name, masks)
    return directory


def predict_masks(root, directory, run="run"):
    for name in ["b/cine.avi", "a/cine.avi", "c_0000.nii.gz", "frames"]:
        predictor = Predictor(run, load_protocol("manifest", SMALL), Threshold(32).stream_masks)
        predict_clip(predictor, root / name, directory, lambda fraction: None)
    return directory


def test_masks_from_predict_give_the_models_accuracy(root, tmp_path, registry):
    clips = files.open_small_dataset("manifest", root).splits["test"]
    protocol = load_protocol("manifest", SMALL)
    expected = score_segmenter(
        registry, Threshold(32), clips, protocol, lambda fraction: None, False
    )
    directory = predict_masks(root, tmp_path / "masks")
    [result] = score_masks(directory, root).results
    assert result.accuracy == expected.fields["accuracy"]
    assert len({patient.dice for patient in result.patients.values()}) == 4

    (directory / "frames/masks/000007.png").unlink()
    with pytest.raises(InputError, match="no mask for frame 7 of frames"):
        score_masks(directory, root)
    shutil.rmtree(directory / "cine-2")
    with pytest.raises(InputError, match=r"no masks for a/cine\.avi"):
        score_masks(directory, root)
    with pytest.raises(InputError, match=r"Both .* are masks of"):
        score_masks(predict_masks(root, directory, "other run"), root)


def test_nifti_files_are_found_by_name_and_aligned(root, tmp_path):
    directory = write_masks(tmp_path / "masks", MASKS[[14] * 24])
    image = nibabel.load(directory / "C.nii.gz")
    nibabel.save(image.as_reoriented([[0, -1], [1, -1], [2, 1]]), directory / "C.nii.gz")
    [run] = score_masks(directory, root).runs
    accuracy = run.result.accuracy
    assert (accuracy.dice_ed, accuracy.dice_es) == pytest.approx((200 * 289 / (582 + 289), 100))
    assert (len(run.cases), accuracy.ef_bias) == (4 * 24, pytest.approx(-64.7, abs=1))
    with pytest.raises(InputError, match="no model"):
        osabench.load(run.path).segment(FRAMES)


@pytest.mark.parametrize(
    ("masks", "names", "message"),
    [
        (MASKS, NAMES[1:], r"no masks for a/cine\.avi"),
        (MASKS, ["cine.nii", *NAMES[2:]], "matches both"),
        (MASKS, [*NAMES, "frames.nii"], "Both"),
        (MASKS[:20], NAMES, "has 20 frames"),
        (MASKS[:, :60], NAMES, "is 80 x 60"),
        (0.7 * MASKS, NAMES, r"unknown label 0\.7"),
    ],
)
def test_invalid_masks_are_rejected(root, tmp_path, masks, names, message):
    with pytest.raises(InputError, match=message):
        score_masks(write_masks(tmp_path / "masks", masks, names), root)


def test_ignored_pixels_do_not_count(root, tmp_path):
    truth, prediction = 3 * MASKS, 3 * MASKS
    truth[:, 50:], prediction[:, 55:] = 255, 3
    files.write_nifti(root / "masks.nii", truth)
    directory = write_masks(tmp_path / "masks", prediction)
    overrides = {"data.labels": {3: "LV", 255: "ignore"}}
    [result] = score_masks(directory, root, overrides=overrides).results
    assert (result.accuracy.dice, result.accuracy.hd95, result.accuracy.ef_mae) == (100, 0, 0)
    overrides = {"data.labels": {3: "LV", 255: "background"}}
    assert score_masks(directory, root, overrides=overrides).results[0].accuracy.dice < 70


@pytest.mark.parametrize(
    ("protocol", "write", "pattern"),
    [
        ("acdc", files.write_acdc, "patient101_frame*"),
        ("camus-stills", files.write_camus, "patient0003_*_E?"),
    ],
)
def test_true_masks_named_after_the_images_score_100(tmp_path, protocol, write, pattern):
    root, directory = write(tmp_path / "data"), tmp_path / "masks"
    directory.mkdir()
    for path in root.glob(f"**/{pattern}_gt.nii.gz"):
        shutil.copy(path, directory / path.name.replace("_gt", ""))
    overrides = {"data.structures": ["LV"]}
    [result] = score_masks(directory, root, protocol, overrides).results
    assert (result.accuracy.dice, result.accuracy.hd95, result.accuracy.ef_mae) == (100, 0, 0)


def test_echonet_reports_pooled_dice_beside_the_mean(tmp_path, capsys):
    tracings = {2: files.create_tracing(10, 14), 11: files.create_tracing(8, 17)}
    root = files.write_echonet(tmp_path / "data", {"0X1A": tracings}, {"0X1A": "TEST"})
    masks = np.zeros((12, 24, 32), np.uint8)
    masks[:, 2:22, 10:15] = 1
    comparison = score_masks(write_masks(tmp_path / "masks", masks, ["0X1A.nii"]), root, "echonet")
    accuracy = comparison.results[0].accuracy
    assert (accuracy.dice, accuracy.dice_pooled) == pytest.approx(((100 + 200 / 3) / 2, 80))
    comparison.show()
    assert "Pooled Dice" in capsys.readouterr().out


@pytest.mark.slow
def test_result_joins_an_exam_with_ignored_pixels_without_changing_its_verdicts(root, tmp_path):
    truth = MASKS.copy()
    truth[:, 50:] = 9
    files.write_nifti(root / "masks.nii", truth)
    overrides = {key: value for key, value in tiny.EXAM_SETTINGS.items() if "phantom" not in key}
    overrides |= SMALL | {"data.labels": {1: "LV", 9: "ignore"}, "tracks": ["occlusion"]}
    options = {"data": root, "overrides": overrides, "out": tmp_path / "runs", "device": "cpu"}
    trained = osabench.run("framewise", "manifest-exam", seeds=2, **options).results
    assert [result.status for result in trained] == ["ok", "ok"]
    external = score_masks(write_masks(tmp_path / "masks"), root, "manifest-exam", overrides)
    [before], [after] = map(group_into_sections, (trained, trained + external.results))
    for metric in ("score", "shadow", "occlusion"):
        assert after.comparisons[metric].ranking == ["framewise"]
        assert after.comparisons[metric].estimate_score("framewise") == before.comparisons[
            metric
        ].estimate_score("framewise")
    assert after.comparisons["dice"].estimate_score("tool")[:2] == (100, 0)
    assert after.comparisons["dice"].get_difference("tool", "framewise").verdict == "undecided"
    assert "--models framewise --" in json.dumps(build_chapter(after).blocks, default=repr)


def test_peak_memory_is_about_two_copies_of_a_long_clip(tmp_path):
    frames, masks = (
        np.tile(array.repeat(4, 1).repeat(4, 2), (12, 1, 1)) for array in (FRAMES, MASKS)
    )
    for name, images in {"clip": frames, "masks": masks, "predicted/clip": masks}.items():
        files.write_images(tmp_path / name, {f"{n}.png": image for n, image in enumerate(images)})
    (tmp_path / "manifest.csv").write_text("clip,masks,patient,split\nclip,masks,p1,test\n")
    options = {"data": tmp_path, "overrides": SMALL, "out": tmp_path / "runs"}
    # The first call imports modules. Another size makes the second decode the clip again.
    osabench.score(tmp_path / "predicted", "tool", "manifest", **options)
    options["overrides"] = SMALL | {"data.size": 48}
    tracemalloc.start()
    try:
        [result] = osabench.score(tmp_path / "predicted", "tool", "manifest", **options).results
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result.accuracy.dice, result.accuracy.temporal_error) == (100, 0)
    assert peak_bytes < 2.5 * frames.nbytes
