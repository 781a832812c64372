import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench.clinical.beats import find_beats


def generate_cosine(frame_count, period=20, start=0):
    return (1 + np.cos(2 * np.pi * (np.arange(frame_count) + start) / period)) / 2


@given(st.integers(12, 60), st.integers(0, 1000))
def test_beats_are_found_in_noisy_areas(period, seed):
    noise = np.random.default_rng(seed).normal(0, 5, 3 * period)
    areas = 600 + 400 * generate_cosine(3 * period, period, start=-period // 4) + noise
    beats = find_beats(areas, period)
    expected = [(period * (n + 0.25), period * (n + 0.75)) for n in range(3)]
    assert len(beats) >= 2
    np.testing.assert_allclose(beats, expected[: len(beats)], atol=1 + period / 12)


@pytest.mark.parametrize(
    "areas",
    [
        600 + 400 * generate_cosine(11),
        600 + 400 * generate_cosine(14, start=4),
        np.full(50, 700),
        np.zeros(50),
        np.random.default_rng(0).normal(700, 80, 200),
        700 + 5 * generate_cosine(60),
    ],
    ids=["half beat", "starts in systole", "constant", "all missing", "noise", "low amplitude"],
)
def test_areas_without_a_complete_contraction_give_no_beats(areas):
    assert find_beats(areas) == []
