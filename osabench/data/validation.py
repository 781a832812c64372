"""Validation of a data set. Checks across clips use summaries that are cached with the clips."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from osabench.core.clip import Clip, Split
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest

log = logging.getLogger(__name__)
WHITE = 255
"""With one structure, a data set's masks may be 0/255 instead of 0/1."""


class ClipSummary(NamedTuple):
    id: str
    fingerprints: list[str]
    """Digests of the frames before resizing."""
    labels: list[int]
    """The labels that occur in the labelled frames."""
    one_frames: list[int]
    """The source frames whose stored mask contains 1."""
    white_frames: list[int]
    warnings: Sequence[str] = ()


def summarize_clip(source: Clip, prepared: Clip) -> ClipSummary:
    # ED and ES alone identify a clip under protocols that keep different frames between them.
    parts = [source.frames]
    if source.ed is not None and source.es is not None:
        parts.append(source.frames[[source.ed, source.es]])
    # Uniform frames, such as a volume's padding, are equal without being one patient's.
    fingerprints = {compute_digest(frames) for frames in parts if np.ptp(frames, axis=(1, 2)).any()}
    counts = np.sum([Image.fromarray(prepared.masks[i]).histogram() for i in prepared.labelled], 0)
    one_frames, white_frames = (
        [index for index, mask in source.masks.items() if value in mask] for value in (1, WHITE)
    )
    labels = np.flatnonzero(counts).tolist()
    return ClipSummary(
        source.id, sorted(fingerprints), labels, one_frames, white_frames, source.warnings
    )


def collect_fingerprints(summaries: Iterable[ClipSummary]) -> list[str]:
    return sorted({fingerprint for summary in summaries for fingerprint in summary.fingerprints})


def log_warnings(summaries: Iterable[ClipSummary]) -> None:
    ids_by_warning = defaultdict(list)
    for summary in summaries:
        for warning in summary.warnings:
            ids_by_warning[warning].append(summary.id)
    for warning, (first_id, *other_ids) in ids_by_warning.items():
        others = f" (and {len(other_ids)} more)" * bool(other_ids)
        log.warning("%s%s: %s", first_id, others, warning)


def check_splits_disjoint(splits: Mapping[Split, Sequence[ClipSummary]]) -> None:
    owners: dict[str, tuple[Split, str]] = {}
    for split, summaries in splits.items():
        if repeated := [id for id, count in Counter(s.id for s in summaries).items() if count > 1]:
            raise InputError(f"Several {split} clips have the id {repeated[0]}.")
        for summary in summaries:
            for fingerprint in summary.fingerprints:
                other_split, other_id = owners.setdefault(fingerprint, (split, summary.id))
                if other_split != split:
                    raise InputError(
                        f"The {split} clip {summary.id} has the same frames as the {other_split} "
                        f"clip {other_id}, which would leak into the scores. Remove one of them."
                    )


def check_mask_encoding(summaries: Sequence[ClipSummary]) -> None:
    """Require that all masks are 0/1 or all are 0/255: beside 1, 255 is an ignore label."""
    frames = {
        1: [(clip.id, index) for clip in summaries for index in clip.one_frames],
        WHITE: [(clip.id, index) for clip in summaries for index in clip.white_frames],
    }
    if all(frames.values()):
        minority, majority = sorted((WHITE, 1), key=lambda value: len(frames[value]))
        (clip_id, index), (other_id, other_index) = frames[minority][0], frames[majority][0]
        raise InputError(
            f"The mask of {clip_id}, frame {index}, contains the value {minority}, but the "
            f"data set's masks are 0/{majority}, as in {other_id}, frame {other_index}. Save all "
            "masks as 0/1 or all as 0/255 or, if 255 marks pixels to leave out, use "
            "--set 'data.labels={1: LV, 255: ignore}'."
        )


def check_structures_present(
    summaries: Sequence[ClipSummary], structures: Sequence[str], split: Split
) -> None:
    labels = {label for summary in summaries for label in summary.labels}
    for label, structure in enumerate(structures, 1):
        if summaries and label not in labels:
            raise InputError(
                f"No {split} mask contains the structure {structure} (label {label}), so "
                "predicting nothing would score 100 on it. Correct the masks or data.structures."
            )
