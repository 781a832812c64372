"""Scoring a finished run's weights on another protocol or data set."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from osabench.config import load_protocol
from osabench.core.clip import Split
from osabench.core.protocol import Protocol
from osabench.data.validation import ClipSummary
from osabench.evaluation.latency import measure_speed
from osabench.results.sections import compute_section_key
from osabench.runs.directory import RunDirectory
from osabench.runs.provenance import add_provenance, get_hardware
from osabench.runs.run import Run
from osabench.runs.tracing import trace_import_reads
from osabench.tasks.base import DataRequest
from osabench.tasks.segmentation import create_data_record, open_valid_dataset, score_segmenter
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_file_digest

log = logging.getLogger(__name__)
PRECISION_KEY = "network.precision"


def load_evaluation_protocol(
    run: Run, name: str | Path | None, overrides: Mapping[str, Any]
) -> Protocol:
    """Load the protocol `name`, by default the run's, and require that it fits the weights."""
    trained = run.protocol.data
    overrides = {"data.size": trained.size, **overrides}
    protocol = load_protocol(name, overrides) if name else run.create_protocol(overrides)
    if protocol.data.structures != trained.structures:
        raise InputError(
            f"{run.path} segments {', '.join(trained.structures)}, but {protocol.name} scores "
            f"{', '.join(protocol.data.structures)}. Use --set data.structures=[...] to match them."
        )
    network_keys = {key for key in overrides if key.startswith("network")}
    if protocol.data.size != trained.size or network_keys - {PRECISION_KEY}:
        raise InputError(f"A trained run keeps its data.size and network, but for {PRECISION_KEY}.")
    return protocol


def evaluate_run(
    run: Run,
    request: DataRequest,
    overrides: Mapping[str, Any],
    output_directory: Path,
    saves_masks: bool,
) -> Run:
    stored, (registry, protocol, _, [split], progress) = run.result, request
    run.require_weights()
    registry.import_reads = trace_import_reads(registry, protocol)
    result = run.create_empty_result(protocol)
    dataset = open_valid_dataset(request)
    _check_no_overlap(run, dataset.list_summaries(split), split)
    clips = dataset.splits[split]
    with run.lock_device(progress):
        segmenter = run.load_segmenter({k: v for k, v in overrides.items() if k == PRECISION_KEY})
        scores = score_segmenter(
            registry, segmenter, clips, protocol, partial(progress, "scoring"), saves_masks
        )
        # An exported file has no run that times it, and its speed belongs beside its own accuracy.
        if result.provenance.runtime:
            hardware = get_hardware(segmenter.device)
            speed, _ = measure_speed(segmenter, hardware, partial(progress, "timing"))
            result = result.replace(speed=speed)

    result = add_provenance(result, segmenter.device, scores.precision).replace(**scores.fields)
    result = result.replace(seed=stored.seed, trained_on=stored.protocol, train=stored.train)
    result = result.replace(split=split, data=create_data_record(dataset)).replace_provenance(
        training_digest=stored.provenance.training_digest or compute_section_key(stored)
    )
    weights_digest = compute_file_digest(run.weights_path)
    directory = RunDirectory.from_result(result, output_directory, stored.model, weights_digest)
    directory.save_inputs(protocol, [])
    directory.save_files(scores.files)
    result.save(directory.result)
    return Run(directory.path, result)


def _check_no_overlap(run: Run, summaries: Sequence[ClipSummary], split: Split) -> None:
    """Refuse to score, as `split`, clips that the run was trained or validated on."""
    if not (fingerprints := run.fingerprints):
        reason = f"{run.path} has no digests of its training clips"
        log.warning("%s, so overlap with the %s clips could not be checked.", reason, split)
        return
    for used_split in sorted(fingerprints.keys() - {split}):
        used = set(fingerprints[used_split])
        if ids := [clip.id for clip in summaries if used.intersection(clip.fingerprints)]:
            raise InputError(
                f"{len(ids)} of the {len(summaries)} {split} clips, such as {ids[0]}, are in the "
                f"{used_split} split of {run.path}, which would leak into the scores. "
                f"Remove their patients from the {split} split."
            )
