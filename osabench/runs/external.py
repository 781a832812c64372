"""Scoring the masks of another tool, as a result beside those of the protocol's runs."""

import logging
from pathlib import Path

from osabench.data.dataset import open_dataset
from osabench.data.predicted_masks import PredictedMasks
from osabench.evaluation.aggregation import get_result_fields
from osabench.evaluation.measurements import Measurements
from osabench.evaluation.studies import group_patients, join_slices
from osabench.runs.directory import RunDirectory
from osabench.runs.identity import create_named_result
from osabench.runs.provenance import list_versions
from osabench.runs.run import Run
from osabench.runs.tracing import trace_import_reads
from osabench.tasks.base import DataRequest
from osabench.tasks.segmentation import create_data_record
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest
from osabench.utils.text import format_csv

log = logging.getLogger(__name__)


def score_masks(
    mask_directory: Path, name: str, request: DataRequest, output_directory: Path
) -> Run:
    """Score the last of `request.splits`. The others only identify the data, as in a run."""
    registry, protocol, data_path, splits, progress = request
    if not name.strip():
        raise InputError("--name must not be empty: it labels the masks' row in the tables.")
    if protocol.task != "segmentation":
        raise InputError(f"The protocol {protocol.name} has no masks to score.")
    predicted = PredictedMasks(mask_directory, protocol.data)
    registry.import_reads = trace_import_reads(registry, protocol)
    dataset, split = open_dataset(protocol.data, data_path, splits, progress, registry), splits[-1]
    dataset.require_all_cases(split)
    dataset.require_clips(split)
    dataset.require_structures(split, protocol.data.structures)

    clips = dataset.splits[split]
    measurements, masks_digest, clip_count = Measurements(registry, clips, protocol), "", 0
    for patient, studies in group_patients(clips):
        pairs = []
        for study in studies:
            slices = predicted.read_study(study, dataset.cases[study[0].id])
            indices = [index for index in slices[0] if all(index in masks for masks in slices)]
            masks = {i: join_slices(study, [planes[i] for planes in slices]) for i in indices}
            pairs.append((study, masks))
            masks_digest = compute_digest(masks_digest, *masks.values())
            progress("scoring", (clip_count := clip_count + len(study)) / len(clips))
        measurements.score_patient(patient, pairs)
    for warning, clip_id in predicted.warnings.items():
        log.warning("%s: %s", clip_id, warning)

    result = create_named_result(registry, name.strip(), masks_digest, protocol)
    result = result.replace_provenance(is_external=True, versions=list_versions()).replace(
        split=split, data=create_data_record(dataset), **get_result_fields(measurements)
    )
    directory = RunDirectory.from_result(result, output_directory, result.model, masks_digest)
    directory.save_inputs(protocol, [])
    directory.save_files({"cases.csv": format_csv(measurements.clear_rows)})
    result.save(directory.result)
    return Run(directory.path, result)
