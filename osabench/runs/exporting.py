"""Exporting a run to ONNX, after checking the graph against the run on validation streams."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from osabench.core.clip import Clip
from osabench.core.model import Segmenter
from osabench.evaluation.evaluator import Evaluation
from osabench.evaluation.requests import generate_requests
from osabench.export import exported_file
from osabench.export.conversion import (
    convert_segmenter,
    generate_calibration_streams,
    remove_long_track,
)
from osabench.runs.provenance import mark_unsuccessful
from osabench.runs.run import Run
from osabench.tasks.base import DataRequest
from osabench.tasks.segmentation import open_valid_dataset
from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically

MAX_DICE_DIFFERENCE = 0.3
CHECKED_FRAME_COUNT = 1000
"""Validation patients are added until their streams have this many frames."""


class Export(NamedTuple):
    path: Path
    state_path: Path
    runtime: exported_file.Runtime
    dice: float
    """Of the file, on validation streams."""
    original_dice: float
    patient_count: int


def export_run(
    run: Run, request: DataRequest, path: Path, runtime: exported_file.Runtime
) -> Export:
    registry, protocol, _, _, progress = request
    original = run.load_segmenter({"network.precision": "float32"})
    splits = open_valid_dataset(request).splits
    progress("exporting", 0)
    streams = partial(generate_calibration_streams, registry, splits["train"], protocol)
    model, state, segmenter = convert_segmenter(original, runtime, streams)
    progress("exporting", None)

    request = request._replace(protocol=remove_long_track(protocol))
    clips = list(_select_checked_clips(request, splits["val"]))
    dice = _measure_dice(request, segmenter, clips, "scoring the file")
    original_dice = _measure_dice(request, original, clips, "scoring the run")
    if abs(dice - original_dice) > MAX_DICE_DIFFERENCE:
        raise InputError(
            f"{path} was not written: its validation Dice is {dice:.2f} and the run's is "
            f"{original_dice:.2f}, which differ by more than {MAX_DICE_DIFFERENCE}."
            + " Export it without --int8."
            * (runtime == "onnx-int8")
        )

    metadata = exported_file.Metadata(
        runtime=runtime,
        protocol=protocol,
        result=mark_unsuccessful(run.result, "ok", "").replace(error=None),
        fingerprints=run.fingerprints,
        parameter_count=segmenter.parameter_count(),
        flop_count=segmenter.count_frame_flops(),
        state_digest=exported_file.digest_state(state),
    )
    entries = {"size": str(protocol.data.size), "structures": json.dumps(protocol.data.structures)}
    for key, value in (entries | {exported_file.METADATA_KEY: metadata.model_dump_json()}).items():
        model.metadata_props.add(key=key, value=value)
    write_atomically(
        state_path := exported_file.get_state_path(path), exported_file.encode_state(state)
    )
    write_atomically(path, model.SerializeToString())
    return Export(path, state_path, runtime, dice, original_dice, len({c.patient for c in clips}))


def _select_checked_clips(request: DataRequest, clips: Sequence[Clip]) -> Iterator[Clip]:
    patients, frame_count = groupby(clips, lambda clip: clip.patient), 0
    for requests in generate_requests(request.registry, clips, request.protocol):
        yield from next(patients)[1]
        frame_count += sum(len(list(s.frames)) for r in requests for s in r.streams)
        if frame_count >= CHECKED_FRAME_COUNT:
            return


def _measure_dice(
    request: DataRequest, segmenter: Segmenter, clips: list[Clip], label: str
) -> float:
    """Average over all frames that a run is scored on: clear ones, and those of its tracks."""
    progress = partial(request.progress, label)
    evaluation = Evaluation(request.registry, segmenter, clips, request.protocol, progress)
    progress(None)
    return fmean(row["dice"] for row in evaluation.clear_rows + evaluation.track_rows)
