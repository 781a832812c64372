"""Validating and normalising what readers and tracks return, which plugins may supply."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import index as to_index
from pathlib import Path

import numpy as np

from osabench.core.case import Case
from osabench.core.clip import IGNORE_LABEL, Clip, Pixels, Split
from osabench.core.protocol import DataSettings
from osabench.core.scoring import Stream
from osabench.data.validation import WHITE
from osabench.utils.errors import InputError


def validate_cases(cases: Sequence[object]) -> list[Case]:
    """Return the cases sorted by patient."""
    valid_cases, splits = [], dict[str, Split]()
    for case in cases:
        if not (
            isinstance(case, Case)
            and callable(case.decode)
            and isinstance(case.files, tuple | list)
        ):
            raise InputError(
                "A reader must yield Case(id, patient, split, decode, files), with a function "
                f"`decode` and a tuple `files`, not {case!r:.200}."
            )
        if case.split not in ("train", "val", "test"):
            raise InputError(f"The split of {case.id} is {case.split!r}, not train, val or test.")
        if (first := splits.setdefault(case.patient, case.split)) != case.split:
            raise InputError(
                f"The patient {case.patient} is in both the {first} and the {case.split} split, "
                "which would leak into the scores. Keep each patient in one split."
            )
        valid_cases.append(replace(case, files=tuple(map(Path, case.files))))
    return sorted(valid_cases, key=lambda case: (case.patient, case.id))


def validate_clip(clip: Clip, case: Case, settings: DataSettings) -> Clip:
    """Return `clip` with Python's numbers in place of NumPy's."""
    if not isinstance(clip, Clip) or clip.patient != case.patient:
        raise InputError(f"decode must return a Clip with patient={case.patient!r}.")
    _check_frames(clip.frames, clip.id)
    labels = [*range(settings.classes), *[WHITE] * (settings.classes == 2)]
    labels += [IGNORE_LABEL] * settings.has_ignore_label
    masks = _validate_masks(clip.masks, len(clip.frames), labels, clip.id)
    if not masks or any(mask.shape != clip.frames[0].shape for mask in masks.values()):
        raise InputError(f"{clip.id} needs masks of its frames' shape, {clip.frames[0].shape}.")
    ed, es = (None if index is None else to_index(index) for index in (clip.ed, clip.es))
    if not {ed, es} <= {None, *range(len(clip.frames))}:
        raise InputError(
            f"ed={ed} and es={es} must be among the {len(clip.frames)} frames of {clip.id}."
        )
    if (spacing := clip.spacing) is not None:
        row, column = np.broadcast_to(np.asarray(spacing, float), 2).tolist()
        spacing = row, column
    return replace(clip, frames=np.asarray(clip.frames), masks=masks, ed=ed, es=es, spacing=spacing)


def validate_stream(stream: Stream, track_name: str, class_count: int) -> Stream:
    """Return `stream` with its frames as a list."""
    owner = f"a stream of the track {track_name}"
    if not isinstance(stream, Stream):
        raise InputError(
            f"The track {track_name} must return a Stream, not a {type(stream).__name__}."
        )
    _check_frames(frames := list(stream.frames), owner)
    return replace(
        stream,
        frames=frames,
        masks=_validate_masks(
            stream.masks, len(frames), [*range(class_count), IGNORE_LABEL], owner
        ),
    )


def _check_frames(frames: Iterable[Pixels], owner: str) -> None:
    formats = {(str(np.asarray(frame).dtype), np.ndim(frame)) for frame in frames}
    if formats != {("uint8", 2)}:
        raise InputError(
            f"The frames of {owner} must be uint8 [H, W], not (dtype, ndim) {formats}."
        )


def _validate_masks(
    masks: Mapping[int, Pixels], frame_count: int, labels: Sequence[int], owner: str
) -> dict[int, Pixels]:
    if not (isinstance(masks, Mapping) and all(index in range(frame_count) for index in masks)):
        raise InputError(
            f"The masks of {owner} must be a dict by frame index, below {frame_count}."
        )
    for index, mask in masks.items():
        if (
            np.ndim(mask) != 2
            or not np.logical_or.reduce([mask == label for label in labels]).all()
        ):
            raise InputError(
                f"Mask {index} of {owner} must be [H, W] with the labels {list(labels)}, but has "
                f"shape {np.shape(mask)} and values up to {np.max(mask)}."
            )
    return {int(index): np.asarray(mask, np.uint8) for index, mask in masks.items()}
