from dataclasses import replace
from itertools import groupby, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import affine_transform, gaussian_filter

from osabench import Clip
from osabench.config import load_protocol
from osabench.core.clip import resize_image
from osabench.data.exam_tracks import EXAM_TRACKS, SCORED_RANGES, Planner
from osabench.data.shadows import Shadow, compute_transmission
from osabench.data.streams import Appearance, Pose, Step, StreamPlan, render_stream
from osabench.metrics import dice

PROTOCOLS = {True: load_protocol("phantom"), False: load_protocol("manifest-exam")}
seeds, tracks = st.integers(0, 10_000), st.sampled_from(list(EXAM_TRACKS))


def create_clip(frame_count=12, labelled=None, view="4CH", first_label=1, **fields):
    """Frame t is bright inside a box, which has the label first_label + t in a larger mask."""
    masks = np.zeros((frame_count, 96, 128), np.uint8)
    masks[:, 30:70, 48:80] = first_label + np.arange(frame_count)[:, None, None]
    frames = np.stack([resize_image(np.uint8(150) * (mask > 0) + 50, 64) for mask in masks])
    labelled = tuple(range(frame_count)) if labelled is None else labelled
    return Clip(
        view, "p", frames, {i: masks[i] for i in labelled}, view, labelled=labelled, **fields
    )


def create_stream(track, clips, seed, training=False, protocol=PROTOCOLS[True]):
    return EXAM_TRACKS[track](clips, protocol, np.random.default_rng(seed), training)


def list_labels(stream):
    return [int(mask.max()) for mask in stream.masks.values()]


def plan_steps(generate_steps, count, seed=0, training=False):
    return list(
        islice(generate_steps(Planner(np.random.default_rng(seed), SCORED_RANGES, training)), count)
    )


@given(seeds)
def test_rendering_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    frame = (gaussian_filter(rng.random((48, 48)), 2) * 255).astype(np.uint8)
    pose = Pose(*rng.uniform(-1, 1, 4) * [0.3, 0.15, 0.1, 0.06])
    step = Step(Clip("a", "a", frame[None], {}), 0, pose, None, has_mask=False)
    [actual] = render_stream(
        StreamPlan([step], Appearance(1, 1, np.zeros((2, 2)), has_sector=False))
    ).frames
    cos, sin = np.exp(pose.log_zoom) * np.array([np.cos(pose.angle), np.sin(pose.angle)])
    matrix, center = np.array([[cos, sin], [-sin, cos]]), np.full(2, 23.5)
    offset = center + 48 * np.array([pose.shift_y, pose.shift_x]) - matrix @ center
    expected = affine_transform(frame.astype(float), matrix, offset, order=1)
    assert np.abs(actual - expected)[14:34, 14:34].max() <= 1


@given(tracks, seeds, st.booleans())
def test_masks_follow_frames(track, seed, has_sector):
    protocol = load_protocol(
        "phantom", {"data.sector": has_sector, "train.shadows": False, "augment.skew": 0.1}
    )
    stream = create_stream(track, [create_clip()], seed, True, protocol)
    for frame, mask in zip(stream.frames, stream.masks.values(), strict=True):
        resized_mask = resize_image(np.uint8(255) * (mask > 0), 64) > 127
        assert dice(frame > 0.62 * frame.max(), resized_mask) > 94


@given(tracks, seeds, st.booleans())
def test_frames_do_not_depend_on_mask_content(track, seed, training):
    clip = create_clip()
    blank = replace(clip, masks={index: 0 * mask for index, mask in clip.masks.items()})
    first, second = (create_stream(track, [c], seed, training) for c in (clip, blank))
    np.testing.assert_array_equal(first.frames, second.frames)
    assert list(first.masks) == list(second.masks)


@given(tracks, seeds, st.integers(1, 200), st.booleans(), st.booleans())
def test_sparse_clip_has_scored_frame_and_only_labelled_ones(
    track, seed, frame_count, training, has_sector
):
    clip = create_clip(frame_count, labelled=(seed % frame_count,))
    stream = create_stream(track, [clip], seed, training, PROTOCOLS[has_sector])
    assert set(list_labels(stream)) == {1 + seed % frame_count}
    if not training:
        assert all(stream.frames[step][32, 32] == 0 for step in stream.masks)


@pytest.mark.parametrize(
    ("track", "steps"), [("occlusion", range(4, 12)), ("long-occlusion", range(44, 52))]
)
def test_occlusions_score_last_eight_frames(track, steps):
    stream = create_stream(track, [create_clip()], 0)
    assert stream.levels == {step: step - 3 for step in steps}
    assert [bool(frame[32, 32]) for frame in stream.frames] == [True] * 4 + [False] * (
        steps.stop - 4
    )
    assert set(np.abs(np.diff(list_labels(stream)))) == {1}


def test_stills_have_no_parity():
    sequences = {
        tuple(list_labels(create_stream("occlusion", [create_clip(2)], seed))) for seed in range(20)
    }
    assert len(sequences) > 15


@pytest.mark.parametrize(("stack", "expected"), [(None, {0, 1}), ("volume", {0})])
def test_second_view_is_another_view_unless_clip_is_slice(stack, expected):
    clips = [
        create_clip(stack=stack),
        create_clip(first_label=201),
        create_clip(view="2CH", first_label=101),
    ]
    stream = create_stream("revisit", clips, 0, training=True)
    assert {label // 100 for label in list_labels(stream)} == expected


def test_plans_have_documented_statistics():
    def list_run_lengths(values):
        return [len(list(group)) for _, group in groupby(values)][:-1]

    def compute_shadow_rate(steps):
        return np.mean([step.shadow is not None for step in steps])

    lengths = list_run_lengths(
        s.shadow for s in plan_steps(Planner.plan_occlusion, 2000, training=True)
    )
    assert (set(lengths[::2]), set(lengths[1::2])) == ({4}, set(range(2, 11)))
    drift = plan_steps(Planner.plan_drift, 2000)
    assert compute_shadow_rate(drift) == pytest.approx(0.4, abs=0.03)
    np.testing.assert_allclose(
        np.max([s.pose for s in drift], 0), [0.3, 0.15, 0.1, 0.06], rtol=0.01
    )
    switch = plan_steps(Planner.plan_switch, 2000)
    assert set(list_run_lengths(step.view for step in switch)) == {4, 5, 6, 7}
    assert not any(next(shot).shadow for _, shot in groupby(switch, lambda step: step.pose))
    revisit = plan_steps(Planner.plan_revisit, 2000)
    assert [(s.view, s.shadow) for s in revisit[:8]] == [(0, None)] * 4 + [(1, None)] * 4
    assert len({step[:2] for step in revisit}) == 2
    assert compute_shadow_rate(revisit) == pytest.approx(0.7, abs=0.03)
    assert all(18 <= step.shadow.half_angle <= 26 for step in revisit if step.shadow)


@pytest.mark.parametrize("half_angle", [18, 35])
def test_patch_has_area_of_wedge(half_angle):
    wedge, patch = (
        compute_transmission((96, 96), Shadow(3, half_angle), is_wedge=w) for w in (True, False)
    )
    assert patch.mean() == pytest.approx(wedge.mean(), abs=0.02)
    assert (patch[3, 48] > 0.5, wedge[3, 48], patch[48, 48]) == (True, 0, 0)


@given(tracks, seeds)
def test_sector_hides_image_border(track, seed):
    stream = create_stream(track, [create_clip()], seed)
    assert not np.array(stream.frames)[:, :40, [0, -1]].any()
