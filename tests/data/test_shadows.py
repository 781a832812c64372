import numpy as np
import pytest

from osabench.data.readers.phantom import simulate_clip
from osabench.data.shadows import cast_shadow


@pytest.mark.parametrize("patient", "abc")
def test_shadow_covers_ventricle_but_not_top_corners(patient):
    mask = simulate_clip(0, patient, "4CH").masks[0] > 0
    frame = cast_shadow(np.full(mask.shape, 200, np.uint8), np.random.default_rng(ord(patient)))
    assert (frame[mask] == 0).mean() > 0.75
    assert frame[0, 0] == frame[0, -1] == 200
