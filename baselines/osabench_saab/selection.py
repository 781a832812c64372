"""Channel selection by class-wise entropy."""

import numpy as np
from scipy.special import entr

BIN_COUNT = 32
SELECTED_FRACTION = 0.8


def compute_class_entropy(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the sum of within-class entropies for each column of `features` [pixels, channels]."""
    entropies = []
    for values in np.ascontiguousarray(features.T):
        low, high = np.quantile(values, [0.001, 0.999])
        bins = (
            ((values - low) * (BIN_COUNT / ((high - low) or 1))).clip(0, BIN_COUNT - 1).astype(int)
        )
        flat_counts = np.bincount(
            labels * BIN_COUNT + bins, minlength=(labels.max() + 1) * BIN_COUNT
        )
        counts = flat_counts.reshape(-1, BIN_COUNT)
        entropies.append(entr(counts / counts.sum(1, keepdims=True).clip(min=1)).sum())
    return np.array(entropies)


def select_channels(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the SELECTED_FRACTION of channels with the lowest entropy."""
    order = compute_class_entropy(features, labels.astype(int)).argsort(kind="stable")
    return np.sort(order[: round(SELECTED_FRACTION * len(order))])
