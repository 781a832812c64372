"""Validation of the metrics' arguments. An invalid argument raises ValueError."""

from collections.abc import Mapping, Sequence

import numpy as np

type Spacing = Sequence[float] | np.ndarray | float | None

GENERIC_LABELS = (1, 255, 65535)
"""Foreground values of binary masks and images. They do not identify a class."""
MAX_LISTED_VALUES = 6


def binarize_masks(masks: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Convert masks of one structure, keyed by argument name, to bool arrays."""
    binary_masks, names_by_label = [], {}
    for name, mask in masks.items():
        mask = np.asarray(mask)
        if mask.dtype != bool:
            if (label := _get_foreground_label(name, mask)) not in (0, *GENERIC_LABELS):
                names_by_label[label] = name
            mask = mask != 0
        binary_masks.append(mask)
    if len(names_by_label) > 1:
        details = ", ".join(f"{name} has label {label}" for label, name in names_by_label.items())
        raise ValueError(f"The masks are of different classes: {details}. Pass mask == label.")
    return binary_masks


def binarize_pair(prediction: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    prediction, truth = binarize_masks({"prediction": prediction, "truth": truth})
    if prediction.shape != truth.shape:
        raise ValueError(
            f"prediction and truth differ in shape: {prediction.shape} and {truth.shape}."
        )
    return prediction, truth


def validate_spacing(spacing: Spacing, axis_count: int, name: str = "spacing") -> np.ndarray:
    """Return one float per axis. A scalar applies to every axis, and None means 1."""
    try:
        values = np.asarray(1 if spacing is None else spacing, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape not in ((), (axis_count,)) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} must be {axis_count} positive finite numbers, got {spacing!r}.")
    return np.full(axis_count, values)


def drop_unit_axes(
    masks: Sequence[np.ndarray], spacing: Spacing
) -> tuple[list[np.ndarray], np.ndarray]:
    """Drop axes of length 1 from equally shaped `masks`, down to a plane, and from `spacing`.

    `spacing` has a value for every axis, or for every remaining one.
    """
    shape = masks[0].shape
    axes = [axis for axis, length in enumerate(shape) if length == 1][: max(len(shape) - 2, 0)]
    squeezed = [mask.squeeze(tuple(axes)) for mask in masks]
    if np.shape(np.array(spacing, object)) == (squeezed[0].ndim,):
        return squeezed, validate_spacing(spacing, squeezed[0].ndim)
    return squeezed, np.delete(validate_spacing(spacing, len(shape)), axes)


def validate_finite(name: str, values: np.ndarray | Sequence[float]) -> np.ndarray:
    """Return `values` as a float64 array."""
    array = np.asarray(values, np.float64)
    if not (is_finite := np.isfinite(array)).all():
        raise ValueError(f"{name} must be finite, got {_format_values(array[~is_finite])}.")
    return array


def _get_foreground_label(name: str, mask: np.ndarray) -> int:
    """Return the only non-zero value of `mask`, a positive integer, or 0 if there is none."""
    if mask.dtype.kind not in "uif":
        raise ValueError(f"{name} must be a bool or numeric array, got dtype {mask.dtype}.")
    label = mask.max(initial=0)
    if not float(label).is_integer() or ((mask != 0) & (mask != label)).any():
        raise ValueError(
            f"{name} must contain only 0 and one positive integer label, got "
            f"{_format_values(mask)}. Pass probabilities > 0.5, or mask == label."
        )
    return int(label)


def _format_values(array: np.ndarray) -> str:
    values = np.unique(array)
    if len(values) <= MAX_LISTED_VALUES:
        return ", ".join(map(str, values))
    return f"{len(values)} distinct values ({values[0]!s}, {values[1]!s}, ..., {values[-1]!s})"
