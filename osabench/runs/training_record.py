"""A run's weights with the record of their training, which later evaluations reuse."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError
from torch import Tensor

from osabench.core.clip import Split
from osabench.results.schema import Hardware, Provenance, Train
from osabench.runs.directory import RunDirectory
from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically
from osabench.utils.weights import load_tensors, save_tensors

log = logging.getLogger(__name__)


class TrainingRecord(BaseModel, frozen=True):
    """training.json. Benchmark versions 1 and 2 stored only the fields without a default."""

    train: Train
    peak_mb: float
    losses: list[float]
    reserved_mb: float | None = None
    memory_kind: Literal["vram", "ram"] = "ram"
    provenance: Provenance | None = None
    fingerprints: dict[Split, list[str]] | None = None
    """Of the train and val clips, to detect them among the clips of a later evaluation."""
    data_files: list[Path] = []
    """The files that the model read when it was imported or constructed."""
    validation_losses: list[tuple[int, float]] = []


def load_training_record(directory: RunDirectory) -> TrainingRecord | None:
    """Return None if the file is missing or invalid."""
    try:
        return TrainingRecord.model_validate_json(directory.training_record.read_bytes())
    except (OSError, ValidationError):
        return None


def save_training(
    directory: RunDirectory, record: TrainingRecord, weights: dict[str, Tensor]
) -> None:
    save_tensors(directory.weights, weights)
    write_atomically(directory.training_record, record.model_dump_json())


def reuse_training(directory: RunDirectory, training_digest: str | None) -> TrainingRecord | None:
    """Find intact weights with `training_digest` in any related run, and copy them if necessary."""
    for other in directory.list_related_runs():
        record = load_training_record(other)
        if record and record.provenance and record.provenance.training_digest == training_digest:
            try:
                weights = load_tensors(other.weights)
            except InputError:
                continue
            if other is not directory:
                save_training(directory, record, weights)
            return record
    return None


def register_hardware(
    directory: RunDirectory, hardware: Hardware, is_timed: bool
) -> list[Hardware]:
    """Record that `hardware` trains, and return the other hardware behind the checkpoint.

    Under a time budget, a checkpoint from other hardware is deleted.
    """
    adapter, earlier = TypeAdapter(list[Hardware]), []
    if directory.checkpoint.exists():
        with suppress(OSError, ValueError):
            earlier = adapter.validate_json(directory.checkpoint_hardware.read_bytes())
    others = [other for other in earlier if other != hardware]
    if is_timed and any(str(other) != str(hardware) for other in others):
        log.warning("Its time budget was started on %s, so training restarts.", others[-1])
        directory.checkpoint.unlink()
        others = []
    write_atomically(directory.checkpoint_hardware, adapter.dump_json([*others, hardware]))
    return others
