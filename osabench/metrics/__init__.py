"""Pure functions of masks and matrices. docs/metrics.md defines each."""

from osabench.metrics.ejection import agreement, ejection_fraction
from osabench.metrics.overlap import dice, iou, temporal_error
from osabench.metrics.spectrum import spectrum
from osabench.metrics.surface import assd, hd95

__all__ = [
    "agreement",
    "assd",
    "dice",
    "ejection_fraction",
    "hd95",
    "iou",
    "spectrum",
    "temporal_error",
]
