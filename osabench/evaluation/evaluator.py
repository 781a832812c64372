"""Measuring a segmenter on a split, frame by frame."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby

from osabench.core.clip import Clip, Pixels
from osabench.core.model import Segmenter
from osabench.core.protocol import Protocol
from osabench.evaluation.mask_archive import MaskArchive
from osabench.evaluation.measurements import Measurements, Row, clear_ignored, describe_frame
from osabench.evaluation.requests import StreamRequest, generate_requests
from osabench.evaluation.runner import TrackRunner
from osabench.metrics import dice
from osabench.registry import Registry

MAX_PATIENTS_PER_BATCH = 20


class Evaluation(Measurements):
    """The measurements of a segmenter, on the clear frames and on every track."""

    def __init__(
        self,
        registry: Registry,
        segmenter: Segmenter,
        clips: Sequence[Clip],
        protocol: Protocol,
        progress: Callable[[float], None],
        archive: MaskArchive | None = None,
    ) -> None:
        super().__init__(registry, clips, protocol)
        self.runner, self._archive = TrackRunner(segmenter), archive
        self.track_names, self.singular_values = protocol.tracks, self.runner.singular_values

        patient_count, patients = (
            len({clip.patient for clip in clips}),
            generate_requests(registry, clips, protocol),
        )
        for group in batched(patients, min(segmenter.batch_size, MAX_PATIENTS_PER_BATCH)):
            self._score_requests([request for requests in group for request in requests])
            progress(len(self.patient_rows) / patient_count)

    def _score_requests(self, requests: Sequence[StreamRequest]) -> None:
        clear_masks: dict[int, dict[int, Pixels]] = defaultdict(dict)
        track_rows: dict[int, list[Row]] = defaultdict(list)
        for index, step, prediction, truth in self.runner.predict_masks(requests):
            if self._archive:
                self._archive.add_mask(requests[index], step, prediction)
            if requests[index].kind == "clear":
                clear_masks[index][step] = prediction
            else:
                track_rows[index] += self._score_step(requests[index], step, prediction, truth)
        for index, rows in sorted(track_rows.items()):
            (self.stress_rows if requests[index].kind == "stress" else self.track_rows).extend(rows)
        studies = [(requests[index].study, masks) for index, masks in sorted(clear_masks.items())]
        for patient, group in groupby(studies, lambda item: item[0][0].patient):
            self.score_patient(patient, list(group))

    def _score_step(
        self, request: StreamRequest, step: int, prediction: Pixels, truth: Pixels
    ) -> Iterator[Row]:
        indices, levels = request.streams[0].clip_indices, request.streams[0].levels
        row = {"track": request.track, "moment": step} | (
            {"level": levels[step]} if step in levels else {}
        )
        if changes := [change for change in request.streams[0].view_changes if change <= step]:
            row["since_view_change"] = step - max(changes)
        row |= describe_frame(request.study[0], None if indices is None else indices[step])
        prediction = clear_ignored(prediction, truth)
        for label, structure in self._structures:
            yield row | {"structure": structure, "dice": dice(prediction == label, truth == label)}
