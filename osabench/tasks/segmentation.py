"""The segmentation task: train on clips, and score the predicted masks."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from osabench.core.clip import Clip, Split
from osabench.core.model import Model, Segmenter, Trained, Training
from osabench.core.protocol import Protocol
from osabench.data.cache import CachedClips
from osabench.data.dataset import Dataset, open_dataset
from osabench.data.feature_set import FeatureSet, FrameEncoder
from osabench.data.validation import collect_fingerprints
from osabench.evaluation.mask_archive import MASKS_FILE, MaskArchive
from osabench.evaluation.requests import generate_requests
from osabench.export.conversion import convert_segmenter
from osabench.inference.cached import CachedSegmenter
from osabench.inference.segmenter import NetworkSegmenter
from osabench.registry import Registry
from osabench.results.schema import DataRecord
from osabench.results.streams import STREAMS_FILE, encode_streams
from osabench.tasks.base import DataRequest, Scores, Task, TaskContext, TaskData, Timing
from osabench.tasks.frozen_stage import create_weights_encoder, open_scored_features
from osabench.training.feature_pool import open_feature_pool
from osabench.training.footprint import require_batches_fit
from osabench.training.frozen_encoder import load_shared_weights
from osabench.training.validation import draw_validation_batches
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest
from osabench.utils.text import format_csv

log = logging.getLogger(__name__)


class SegmentationTask(Task):
    has_timing_stage = True

    def prepare_data(self, request: DataRequest) -> TaskData:
        dataset = open_valid_dataset(request)
        # Report an invalid track or metric now, and not after training.
        registry, protocol = request.registry, request.protocol
        next(generate_requests(registry, dataset.splits[request.splits[-1]], protocol))
        for name in registry.list_names("metric"):
            registry.resolve_component("metric", name)
        training_splits: list[Split] = ["train", "val"]
        return TaskData(
            create_data_record(dataset),
            dataset.digest_splits(training_splits),
            {
                split: {
                    "paths": list(map(str, clips.paths)),
                    "digest": dataset.digest_splits([split]),
                }
                for split, clips in dataset.splits.items()
            },
            {
                split: collect_fingerprints(dataset.list_summaries(split))
                for split in training_splits
            },
            dataset.caching_seconds,
        )

    def is_single_threaded(self, protocol: Protocol) -> bool:
        return protocol.train.encoder == "frozen" and not protocol.budget.seconds

    def download_weights(self, protocol: Protocol) -> None:
        from osabench.nn.backbone import create_backbone

        create_backbone(
            protocol.network, protocol.data.size, pretrained=protocol.network.pretrained
        )

    def has_shared_stage(self, protocol: Protocol, model: Model) -> bool:
        return protocol.train.encoder == "frozen" and model.uses_shared_encoder

    def run_shared_stage(self, context: TaskContext, split: Split) -> None:
        require_batches_fit(context.protocol, context.device)
        shared = load_shared_weights(_create_training(context, Path(), "training the encoder"))
        encoder = create_weights_encoder(shared.weights, context.protocol, context.device)
        training = _create_training(context, Path(), "caching training features")
        open_feature_pool(training, encoder)
        draw_validation_batches(training, encoder)
        _open_scored_features(context, encoder, split)

    def train_model(self, context: TaskContext, checkpoint: Path) -> Trained:
        if context.model.uses_shared_encoder and context.protocol.train.encoder == "joint":
            require_batches_fit(context.protocol, context.device)
        return context.model.train(_create_training(context, checkpoint, "training"))

    def score_model(self, context: TaskContext, weights: dict[str, Tensor], split: Split) -> Scores:
        protocol, device = context.protocol, context.device
        segmenter = context.model.load(weights, protocol, device)
        if protocol.train.encoder == "frozen" and isinstance(segmenter, NetworkSegmenter):
            scored = _open_scored_features(
                context, create_weights_encoder(weights, protocol, device), split
            )
            segmenter = CachedSegmenter(segmenter, scored.features, scored.rows)
        clips, progress = _open_clips(context, split), partial(context.progress, "scoring")
        return score_segmenter(
            context.registry, segmenter, clips, protocol, progress, context.saves_masks
        )

    def time_model(
        self, context: TaskContext, weights: dict[str, Tensor] | None, runtime: str
    ) -> Timing:
        from osabench.evaluation.latency import measure_speed

        def on_round_start(fraction: float) -> None:
            context.progress("timing", fraction)
            context.yield_device()

        model, protocol, device = context.model, context.protocol, context.device
        if runtime.startswith("onnx"):
            network = protocol.network.model_copy(update={"precision": "float32"})
            protocol = protocol.model_copy(update={"network": network})
        if weights is not None:
            segmenter = model.load(weights, protocol, device)
        elif untrained := model.create_untrained(protocol, device):
            segmenter = untrained
        else:
            raise InputError(f"{model.name} can be timed only once trained: use `osabench run`.")
        # The stored weights must not count towards the peak memory of streaming.
        del weights
        if runtime == "compiled":
            context.progress("compiling", 0)
            segmenter.compile()
        elif runtime != "torch":
            context.progress("exporting", 0)
            segmenter = _convert_on_phantom(segmenter, runtime)
        speed, memory = measure_speed(segmenter, context.hardware, on_round_start)
        return Timing(speed, memory, segmenter.precision)


def _convert_on_phantom(segmenter: Segmenter, runtime: Any) -> Segmenter:
    """Untrained weights need only plausible ranges, so one simulated clip calibrates them."""
    from osabench.data.readers.phantom import simulate_clip

    frames = list(simulate_clip(0, "calibration", "4CH").frames)
    return convert_segmenter(segmenter, runtime, lambda: iter([frames])).segmenter


def open_valid_dataset(request: DataRequest) -> Dataset:
    """Open the splits, of which the first must be usable and the last complete."""
    registry, protocol, path, splits, progress = request
    if protocol.task == "recall":
        raise InputError(f"The protocol {protocol.name} has no clips. Use `osabench run`.")
    dataset = open_dataset(protocol.data, path, splits, progress, registry)
    dataset.require_clips(splits[0])
    dataset.require_all_cases(splits[-1])
    dataset.require_clips(splits[-1])
    for split in (splits[0], splits[-1]):
        dataset.require_structures(split, protocol.data.structures)
    if skipped := dataset.skipped:
        first = f"{skipped[0].id}: {skipped[0].reason}"
        log.warning("Skipped cases: %d. `osabench data` lists them. First, %s", len(skipped), first)
    return dataset


def create_data_record(dataset: Dataset) -> DataRecord:
    counts = {split: len(entries) for split, entries in dataset.entries.items()}
    return DataRecord(digest=dataset.digest, clips=counts)


def score_segmenter(
    registry: Registry,
    segmenter: Segmenter,
    clips: Sequence[Clip],
    protocol: Protocol,
    progress: Callable[[float], None],
    saves_masks: bool,
) -> Scores:
    # These import SciPy and scikit-image, which the other stages do not need.
    from osabench.evaluation.aggregation import get_result_fields, list_spectrum_rows
    from osabench.evaluation.evaluator import Evaluation
    from osabench.evaluation.examples import encode_examples
    from osabench.evaluation.stored_streams import record_streams

    archive = MaskArchive() if saves_masks else None
    evaluation = Evaluation(registry, segmenter, clips, protocol, progress, archive)
    tables = {
        "cases.csv": evaluation.clear_rows,
        "stress.csv": evaluation.stress_rows,
        "tracks.csv": evaluation.track_rows,
        "spectrum.csv": list_spectrum_rows(evaluation),
    }
    files: dict[str, str | bytes] = {
        name: format_csv(rows) for name, rows in tables.items() if rows
    }
    files["examples.npz"] = encode_examples(segmenter, clips, evaluation.clear_rows)
    if streams := record_streams(registry, segmenter, clips, protocol):
        files[STREAMS_FILE] = encode_streams(streams)
    if archive:
        files[MASKS_FILE] = archive.encode()
    return Scores(get_result_fields(evaluation), files, segmenter.precision)


def _open_clips(context: TaskContext, split: Split) -> CachedClips:
    return CachedClips(list(map(Path, context.inputs[split]["paths"])))


def _create_training(context: TaskContext, checkpoint: Path, stage: str) -> Training:
    protocol, registry = context.protocol, context.registry
    tracks = [registry.resolve_component("track", name) for name in protocol.train.tracks]
    return Training(
        protocol,
        _open_clips(context, "train"),
        _open_clips(context, "val"),
        context.seed,
        context.device,
        checkpoint,
        partial(context.progress, stage),
        tracks,
        compute_digest(context.inputs["train"]["digest"], registry.compute_source_digest(tracks)),
        context.output_directory and context.output_directory / ".encoders",
        context.inputs["val"]["digest"],
        context.log_scalar,
    )


def _open_scored_features(context: TaskContext, encoder: FrameEncoder, split: Split) -> FeatureSet:
    clips, digest = _open_clips(context, split), context.inputs[split]["digest"]
    progress = partial(context.progress, f"caching {split} features")
    return open_scored_features(
        context.registry, encoder, clips, digest, context.protocol, progress
    )
