import numpy as np
import pytest
from medpy.metric import binary

from osabench.metrics import assd, ejection_fraction, hd95
from osabench.metrics.ejection import View
from support.beat import MASKS

ED, ES = MASKS[4], MASKS[14]


@pytest.mark.parametrize("axes", [(), (0,), (1,), (2,), (0, 1), (0, 3)])
def test_axes_of_size_one_do_not_change_a_measurement(axes):
    ed, es = np.expand_dims(ED, axes), np.expand_dims(ES, axes)
    assert (assd(es, ed), hd95(es, ed)) == pytest.approx((3.7508, 5.0), abs=1e-4)
    assert ejection_fraction([View(ed, es)]) == pytest.approx(64.7, abs=0.5)
    assert hd95(0 * es, ed) == pytest.approx(np.hypot(64, 80))
    full_spacing = np.full(ed.ndim, 9.0)
    full_spacing[np.greater(ed.shape, 1)] = 0.4, 0.5
    for spacing in (full_spacing, (0.4, 0.5)):
        assert hd95(es, ed, spacing, pooled=True) == pytest.approx(binary.hd95(ES, ED, (0.4, 0.5)))
