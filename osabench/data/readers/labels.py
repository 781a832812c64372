"""Conversion of a data set's stored masks to the protocol's labels."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from osabench.core.clip import IGNORE_LABEL, Pixels
from osabench.core.protocol import BACKGROUND_NAME, IGNORE_NAME, DataSettings
from osabench.data.validation import WHITE
from osabench.utils.errors import InputError, create_name_error

log = logging.getLogger(__name__)
MAX_SCALING_ERROR = 0.02
"""Labels that are stored as scaled integers are read as, for example, 0.9999999998."""


def create_label_map(stored: Mapping[str, int], structures: Sequence[str]) -> dict[int, int]:
    """Map `stored` labels to 1-based indices in `structures`, or to 0 for unlisted structures."""
    for name in structures:
        if name not in stored:
            raise create_name_error("structure", name, stored)
    return {0: 0} | {
        label: structures.index(name) + 1 if name in structures else 0
        for name, label in stored.items()
    }


def create_class_label_map(settings: DataSettings) -> dict[int, int]:
    """Map class numbers to themselves. With one structure, masks may also be 0/255."""
    white = {WHITE: WHITE} if settings.classes == 2 else {}
    return {label: label for label in range(settings.classes)} | white


def create_configured_label_map(settings: DataSettings) -> dict[int, int]:
    """Apply `data.labels`. Names that `data.structures` omits are background."""
    if not settings.labels:
        return create_class_label_map(settings)
    labels = {name: label for label, name in enumerate(settings.structures, 1)}
    labels[IGNORE_NAME] = IGNORE_LABEL
    if omitted := sorted({*settings.labels.values()} - {*labels, BACKGROUND_NAME}):
        names = ", ".join(omitted)
        log.warning("data.labels has %s, which is not in data.structures: it is background.", names)
    return {0: 0} | {value: labels.get(name, 0) for value, name in settings.labels.items()}


def relabel(mask: np.ndarray, label_map: Mapping[int, int], path: Path) -> Pixels:
    if mask.dtype.kind == "f" and not np.array_equal(rounded := mask.round(), mask):
        mask = np.where(np.abs(mask - rounded) <= MAX_SCALING_ERROR, rounded, mask)
    labels, is_known = np.zeros(mask.shape, np.uint8), np.zeros(mask.shape, bool)
    for stored_label, label in label_map.items():
        is_known |= (matches := mask == stored_label)
        labels += matches * np.uint8(label)
    if not is_known.all():
        valid = ", ".join(map(str, sorted(label_map)))
        raise InputError(f"{path} has the unknown label {mask[~is_known][0]:g}. Valid: {valid}.")
    return labels


def check_same_shape(mask: np.ndarray, image: np.ndarray, path: Path) -> None:
    if mask.shape != image.shape:
        actual, expected = (" x ".join(map(str, array.shape[::-1])) for array in (mask, image))
        raise InputError(f"{path} is {actual}, but the corresponding image is {expected}.")
