"""The best, median and worst frames of an evaluation, for the report's overlays."""

import io
from collections.abc import Sequence

import numpy as np

from osabench.core.clip import Clip
from osabench.core.model import Segmenter
from osabench.evaluation.evaluator import Row
from osabench.evaluation.studies import group_studies


def encode_examples(segmenter: Segmenter, clips: Sequence[Clip], rows: list[Row]) -> bytes:
    """Return the content of examples.npz."""
    ranked = sorted(rows, key=lambda row: row["dice"])
    examples = {"best": ranked[-1], "median": ranked[len(ranked) // 2], "worst": ranked[0]}
    arrays: dict[str, np.ndarray] = {}
    for study in group_studies(clips):
        clip = study[len(study) // 2]
        for name, row in examples.items():
            if row["clip"] == (clip.stack or clip.id):
                index = next(i for i in clip.labelled if clip.source_numbers[i] == row["frame"])
                *_, segmented = segmenter.stream_frames(clip.frames[: index + 1])
                arrays |= {
                    f"{name}_frame": clip.frames[index],
                    f"{name}_truth": clip.masks[index],
                    f"{name}_prediction": segmented.compute_mask(clip.source_shape),
                    f"{name}_spacing": np.array(clip.relative_spacing),
                    f"{name}_dice": np.array(row["dice"]),
                }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()
