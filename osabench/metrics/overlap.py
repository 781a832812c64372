"""Overlap of binary masks, from 0 to 100. Two empty masks score 100."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from osabench.metrics.validation import binarize_masks, binarize_pair


def dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    prediction, truth = binarize_pair(prediction, truth)
    total = np.count_nonzero(prediction) + np.count_nonzero(truth)
    return float(200 * np.count_nonzero(prediction & truth) / total) if total else 100.0


def iou(prediction: np.ndarray, truth: np.ndarray) -> float:
    overlap = dice(prediction, truth)
    return 100 * overlap / (200 - overlap)


def temporal_error(predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> float:
    """Return the mean of |Dice(Pₜ, Pₜ₋₁) − Dice(Gₜ, Gₜ₋₁)|, which measures flicker and lag."""
    frame_count = len(predictions)
    if frame_count != len(truths) or frame_count < 2:
        raise ValueError(
            "predictions and truths must have the same number of frames, at least 2, "
            f"got {frame_count} and {len(truths)}."
        )
    masks = binarize_masks(
        {f"predictions[{index}]": mask for index, mask in enumerate(predictions)}
        | {f"truths[{index}]": mask for index, mask in enumerate(truths)}
    )
    if len(shapes := {mask.shape for mask in masks}) > 1:
        raise ValueError(f"The masks of predictions and truths differ in shape: {sorted(shapes)}.")
    steps = zip(pairwise(masks[:frame_count]), pairwise(masks[frame_count:]), strict=True)
    return float(np.mean([abs(dice(*predicted) - dice(*true)) for predicted, true in steps]))
