import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from osabench import Clip
from osabench.data.playback import draw_training_window, generate_reflected_indices


def test_indices_reflect_at_both_ends():
    assert generate_reflected_indices(3, 7).tolist() == [0, 1, 2, 1, 0, 1, 2]
    assert generate_reflected_indices(1, 3).tolist() == [0, 0, 0]


@given(st.integers(2, 40), st.integers(2, 12), st.integers(0, 1000))
def test_window_is_contiguous_and_contains_labelled_frame(frame_count, window_length, seed):
    clip = Clip(
        "a", "a", np.zeros((frame_count, 4, 4), np.uint8), {}, labelled=(seed % frame_count,)
    )
    window = draw_training_window(clip, window_length, np.random.default_rng(seed))
    assert seed % frame_count in window
    assert np.abs(np.diff(window)).tolist() == [1] * (window_length - 1)
