import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench import Clip
from osabench.config import load_protocol
from osabench.evaluation.tracks import STRESS_TRACKS, create_track_rng

CAMUS = load_protocol("camus")


def create_stream(track, frame_count, protocol, id="clip"):
    """Frame t has grey level t + 1, and the first and last frames are labelled."""
    frames = (
        np.ones((frame_count, 16, 16), np.uint8)
        * np.arange(1, frame_count + 1, dtype=np.uint8)[:, None, None]
    )
    labelled = (0, frame_count - 1)
    clip = Clip(id, id, frames, {index: frames[index] for index in labelled}, labelled=labelled)
    return STRESS_TRACKS[track]([clip], protocol, create_track_rng(track, clip), False)


def find_shadowed_steps(stream):
    return [step for step, frame in enumerate(stream.frames) if not frame.all()]


@given(st.text(max_size=5))
def test_shadow_track_scores_shadowed_labelled_frame(id):
    stream = create_stream("shadow", 15, CAMUS, id)
    shadowed = find_shadowed_steps(stream)
    assert (list(stream.masks), 14 in shadowed, 0 in shadowed) == ([14], True, False)


def test_reset_track_repeats_shadow_track():
    shadow, reset = (create_stream(track, 15, CAMUS) for track in ("shadow", "reset"))
    np.testing.assert_array_equal(list(shadow.frames), list(reset.frames))
    assert (shadow.resets_state, reset.resets_state) == (False, True)


def test_stills_alternate_between_ed_and_es():
    stream = create_stream("shadow", 2, load_protocol("camus-stills-shadow"))
    assert [frame.max() for frame in stream.frames] == [1, 2, 1, 2]


@pytest.mark.parametrize(("name", "rate"), [("camus", 0), ("camus-shadow", 0.35)])
def test_long_track_has_shadows_only_if_training_has(name, rate):
    stream = create_stream("long", 15, load_protocol(name))
    assert len(stream.clip_indices) == 1000
    assert len(find_shadowed_steps(stream)) / 1000 == pytest.approx(rate, abs=0.04)
