"""Grouping clips into the units that are scored."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from osabench.core.clip import Clip, Pixels

type Study = list[Clip]
"""What is scored as one: a clip, or all the slices of a stack."""


def group_studies(clips: Iterable[Clip]) -> Iterator[Study]:
    return (list(group) for _, group in groupby(clips, lambda clip: clip.stack or clip.id))


def group_patients(clips: Iterable[Clip]) -> Iterator[tuple[str, list[Study]]]:
    for patient, group in groupby(clips, lambda clip: clip.patient):
        yield patient, list(group_studies(group))


def join_slices(study: Study, planes: Sequence[Pixels]) -> Pixels:
    return np.stack(planes) if study[0].stack else planes[0]


def get_true_mask(study: Study, index: int) -> Pixels:
    return join_slices(study, [clip.masks[index] for clip in study])


def get_spacing(clip: Clip) -> tuple[float, ...] | None:
    if clip.stack:
        return (clip.thickness, *clip.spacing) if clip.spacing and clip.thickness else None
    return clip.spacing
