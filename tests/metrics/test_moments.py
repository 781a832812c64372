import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench.metrics.moments import compute_moments


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 30))
def test_moments_match_those_of_the_pixel_list(seed, height, width):
    rng = np.random.default_rng(seed)
    mask, spacing, direction = rng.random((height, width)) < 0.3, *rng.uniform(0.2, 2, (2, 2))
    mask[0, 0] = True
    pixels, moments = np.argwhere(mask), compute_moments(mask, spacing)
    offsets = (pixels - pixels.mean(0)) * spacing
    assert moments.centroid == pytest.approx(pixels.mean(0))
    assert moments.covariance == pytest.approx(offsets.T @ offsets / len(pixels), abs=1e-9)
    expected = np.mean((offsets @ direction) ** 3)
    assert moments.compute_third_moment(direction) == pytest.approx(expected, abs=1e-8)
