"""The built-in per-frame metrics, which every segmentation run reports."""

from collections.abc import Sequence

import numpy as np

from osabench.core.scoring import Metric
from osabench.metrics import dice, iou
from osabench.metrics.surface import SurfaceDistances
from osabench.results.statistics import TIE_MARGIN


class _DistanceCache:
    """Keeps the distances of the latest pair of masks, which three metrics share."""

    def __init__(self) -> None:
        self._latest: tuple[np.ndarray, np.ndarray, SurfaceDistances] | None = None

    def __call__(
        self, prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float] | None
    ) -> SurfaceDistances:
        entry = self._latest
        if not (entry and entry[0] is prediction and entry[1] is truth):
            entry = prediction, truth, SurfaceDistances.between(prediction, truth, spacing)
            self._latest = entry
        return entry[2]


_get_distances = _DistanceCache()
ACCURACY_METRICS = {
    "dice": Metric(lambda prediction, truth, _: dice(prediction, truth), tie_margin=TIE_MARGIN),
    "iou": Metric(lambda prediction, truth, _: iou(prediction, truth), tie_margin=TIE_MARGIN),
    "hd95": Metric(lambda *inputs: _get_distances(*inputs).hd95(), higher_is_better=False),
    "hd95_pooled": Metric(
        lambda *inputs: _get_distances(*inputs).hd95(pooled=True), higher_is_better=False
    ),
    "assd": Metric(lambda *inputs: _get_distances(*inputs).assd(), higher_is_better=False),
}
