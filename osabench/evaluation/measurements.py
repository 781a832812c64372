"""Comparing predicted with true masks on clear frames, wherever the predictions come from."""

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from osabench.core.clip import IGNORE_LABEL, Clip, Pixels
from osabench.core.protocol import Protocol
from osabench.evaluation.accuracy import ACCURACY_METRICS
from osabench.evaluation.ejection import VentricleMasks
from osabench.evaluation.studies import Study, get_spacing, get_true_mask
from osabench.metrics import temporal_error
from osabench.registry import Registry
from osabench.utils.errors import InputError

type Row = dict[str, Any]


class Measurements:
    """The measurements, as rows. `aggregation` averages them into the fields of a result."""

    def __init__(self, registry: Registry, clips: Sequence[Clip], protocol: Protocol) -> None:
        self.protocol = protocol
        self.is_calibrated = all(get_spacing(clip) for clip in clips)
        self.clear_rows: list[Row] = []
        self.temporal_rows: list[Row] = []
        self.patient_rows: dict[str, Row] = {}
        self.ef_methods: set[str] = set()
        # Only a model that is run on streams fills these.
        self.track_names: Sequence[str] = ()
        self.stress_rows: list[Row] = []
        self.track_rows: list[Row] = []
        self.singular_values: dict[tuple[str, int], list[np.ndarray]] = {}
        self._structures = list(enumerate(protocol.data.structures, 1))
        metric_names = [*ACCURACY_METRICS, *protocol.metrics]
        self._metrics = {name: registry.resolve_component("metric", name) for name in metric_names}

    def score_patient(self, patient: str, studies: list[tuple[Study, dict[int, Pixels]]]) -> None:
        """Each study comes with its predicted masks, by frame index."""
        true, predicted = VentricleMasks(self.protocol), VentricleMasks(self.protocol)
        for study, predictions in studies:
            truths = {index: get_true_mask(study, index) for index in predictions}
            masks = {index: clear_ignored(predictions[index], truths[index]) for index in truths}
            self._score_clear_frames(study[0], masks, truths)
            predicted.add_study(study, masks)
            true.add_study(study, truths)
        if true.views:
            self.ef_methods.add(true.method)
        self.patient_rows[patient] = {
            "quality": _select_worst_quality([study for study, _ in studies]),
            "ef_true": true.compute_ef(),
            "ef_predicted": predicted.compute_ef(),
        }

    def _score_clear_frames(
        self, clip: Clip, masks: dict[int, Pixels], truths: dict[int, Pixels]
    ) -> None:
        spacing = get_spacing(clip) if self.is_calibrated else None
        for label, structure in self._structures:
            for index in clip.labelled:
                prediction, truth = masks[index] == label, truths[index] == label
                row: Row = describe_frame(clip, index) | {"structure": structure}
                for name, metric in self._metrics.items():
                    value = metric.compute(prediction, truth, spacing)
                    if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
                        raise InputError(
                            f"The metric {name} must return a finite number, not {value!r:.60}, "
                            f"as it did on {row['clip']}."
                        )
                    row[name] = float(value)
                row["empty"] = int(prediction.any() != truth.any())
                row["predicted_pixels"] = int(np.count_nonzero(prediction))
                self.clear_rows.append(row | {"true_pixels": int(np.count_nonzero(truth))})
            if len(masks) == len(clip.frames) > 2:
                # One pair of frames at a time, so that a long clip's masks are not copied.
                steps = (
                    pairwise(mask == label for mask in side.values()) for side in (masks, truths)
                )
                error = float(np.mean(list(map(temporal_error, *steps))))
                self.temporal_rows.append({"patient": clip.patient, "error": error})


def clear_ignored(prediction: Pixels, truth: Pixels) -> Pixels:
    """Return `prediction` with background wherever `truth` is ignored."""
    return prediction * (truth != IGNORE_LABEL) if IGNORE_LABEL in truth else prediction


def describe_frame(clip: Clip, index: int | None) -> Row:
    return {
        "clip": clip.stack or clip.id,
        "patient": clip.patient,
        "view": clip.view,
        "frame": None if index is None else clip.source_numbers[index],
        "phase": None if index is None else {clip.es: "ES", clip.ed: "ED"}.get(index),
    }


def _select_worst_quality(studies: Sequence[Study]) -> str | None:
    qualities = sorted(filter(None, (study[0].quality for study in studies)))
    return next((grade for grade in ("Poor", "Medium", *qualities) if grade in qualities), None)
