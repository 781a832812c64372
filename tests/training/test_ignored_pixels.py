from itertools import islice

import numpy as np
import pytest

from osabench import IGNORE_LABEL, Training, labelled_frames
from osabench.config import load_protocol
from osabench.data.dataset import open_dataset
from osabench.metrics import dice
from support import files, tiny
from support.beat import FRAMES, MASKS


@pytest.fixture
def training(tmp_path):
    """Most masks ignore the top half, in which the ventricle mostly lies."""
    masks = MASKS.copy()
    masks[np.arange(24) % 4 > 0, :32] = 255
    files.write_nifti(tmp_path / "clip.nii", FRAMES)
    files.write_nifti(tmp_path / "masks.nii", masks)
    (tmp_path / "manifest.csv").write_text("clip,masks,patient,split\nclip.nii,masks.nii,p,train")
    overrides = {"data.size": 64, "data.labels": {1: "LV", 255: "ignore"}}
    protocol = load_protocol("manifest", overrides)
    clips = open_dataset(protocol.data, tmp_path, ["train"]).splits["train"]
    return Training(protocol, clips, clips, 0, tiny.CPU, tmp_path / "checkpoint", lambda _: None)


def test_labelled_frames_mark_ignored_pixels(training):
    masks = [mask for _, mask in islice(labelled_frames(training), 24)]
    assert {label for mask in masks for label in mask.unique().tolist()} == {0, 1, IGNORE_LABEL}


@pytest.mark.slow
def test_saab_does_not_learn_ignored_pixels_as_background(training, registry):
    model = registry.resolve_model("saab:passes=1:rounds=10")
    segmenter = model.load(model.train(training).weights, training.protocol, tiny.CPU)
    assert dice(segmenter.segment(FRAMES[4:5])[0], MASKS[4]) > 70
