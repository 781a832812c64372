from dataclasses import replace

import numpy as np
import pytest

from osabench import Clip
from osabench.evaluation.aggregation import get_result_fields, list_spectrum_rows
from osabench.evaluation.evaluator import Evaluation
from osabench.registry import Registry
from support import tiny
from support.segmenters import FirstFrame, Threshold

EXAMPLE = tiny.ROOT / "examples/blackout.py"


def create_clip(id, heights=(20, 20, 10), **fields):
    """A bright bar below the probe, where any shadow covers it."""
    masks = np.zeros((len(heights), 64, 64), np.uint8)
    for mask, height in zip(masks, heights, strict=True):
        mask[30 : 30 + height, 28:36] = 1
    indices = tuple(range(len(heights)))
    clip = Clip(id, id[0], 200 * masks, dict(enumerate(masks)), ed=0, es=indices[-1])
    return replace(clip, labelled=indices, source_numbers=indices, **fields)


def run_evaluation(segmenter, clips, overrides=None):
    protocol = tiny.create_protocol({"ef": "area", "train.shadows": False} | (overrides or {}))
    return Evaluation(Registry([EXAMPLE]), segmenter, clips, protocol, lambda fraction: None)


def compute_fields(*arguments):
    return get_result_fields(run_evaluation(*arguments))


def test_exact_framewise_model_fails_only_in_shadow():
    fields = compute_fields(Threshold(64), [create_clip(id, spacing=(1, 2)) for id in "ab"])
    accuracy, stress = fields["accuracy"], fields["stress"]
    assert (accuracy.dice, accuracy.hd95, accuracy.unit, accuracy.ef_mae) == (100, 0, "mm", 0)
    assert (stress.shadow_dice, stress.reset_dice, stress.long_dice) == (0, 0, 100)
    assert (fields["score"], fields["spectrum"], fields["patients"]["a"].ef_true) == (100, None, 50)


def test_memory_helps_in_shadow_unless_reset():
    evaluation = run_evaluation(FirstFrame(64), [create_clip("a", [20] * 5)])
    fields = get_result_fields(evaluation)
    assert (fields["stress"].shadow_dice, fields["stress"].reset_dice) == (100, 0)
    assert (fields["spectrum"].sv_mean, fields["spectrum"].collapse_rate) == (3, 0)
    # Six columns need three frames of two tokens.
    rows = list_spectrum_rows(evaluation)
    assert [row["moment"] for row in rows if row["track"] == "clear"] == [2, 3, 4]


def test_patients_have_equal_weight_and_uncalibrated_clip_forces_pixels():
    clips = [create_clip("a1", spacing=(9, 9)), create_clip("a2"), create_clip("b", (20, 0))]
    accuracy = compute_fields(FirstFrame(64), clips)["accuracy"]
    assert accuracy.dice == pytest.approx(((100 + 100 + 200 / 3) / 3 + 50) / 2)
    assert (accuracy.dice_ed, accuracy.dice_es) == (100, pytest.approx(100 / 3))
    assert (accuracy.unit, accuracy.empty) == ("px", 1)


def test_stack_is_scored_as_volume():
    heights = {"a0": (20, 10), "a1": (0, 0), "a2": (4, 2)}
    slices = [create_clip(id, pair, stack="a") for id, pair in heights.items()]
    evaluation = run_evaluation(FirstFrame(64), slices, {"tracks": ["blackout"]})
    assert [row["dice"] for row in evaluation.clear_rows] == [100, pytest.approx(200 / 3)]
    assert [(row["clip"], row["dice"]) for row in evaluation.track_rows] == [("a", 100)] * 3
    assert get_result_fields(evaluation)["accuracy"].ef_method == "voxels"


@pytest.mark.parametrize(("clip_count", "expected"), [(2, "biplane"), (3, "biplane, single-plane")])
def test_biplane_needs_two_different_views(clip_count, expected):
    views = {"a2": "2CH", "a4": "4CH", "b": "4CH"}
    clips = [create_clip(id, view=view) for id, view in views.items()][:clip_count]
    assert compute_fields(Threshold(64), clips, {"ef": "biplane"})["accuracy"].ef_method == expected


def test_listed_tracks_and_metrics_fill_result():
    overrides = {"tracks": ["blackout", "reset"], "metrics": ["area-error"]}
    fields = compute_fields(FirstFrame(64), [create_clip("a")], overrides)
    assert (fields["tracks"], fields["score"]) == ({"blackout": 100, "reset": 0}, 50)
    assert fields["levels"] == {"blackout": {"1": 100, "2": 100, "3": 100}}
    # One frame of three has 10 rows of 8 pixels too many.
    assert fields["metrics"] == {"area-error": pytest.approx(100 * 80 / 64**2 / 3)}
    patient = fields["patients"]["a"]
    assert (patient.score, patient.tracks, patient.metrics) == (
        50,
        fields["tracks"],
        fields["metrics"],
    )
