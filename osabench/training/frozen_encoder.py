"""Training the encoder that all models of a frozen protocol share, once."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from osabench.config import get_training_settings
from osabench.core.memory import Enhancer, NullMemory
from osabench.core.model import Training
from osabench.core.protocol import BENCHMARK_VERSION, Budget
from osabench.data.feature_cache import lock_entry
from osabench.nn.construction import create_network
from osabench.training.batches import FrameBatch
from osabench.training.clip_store import ClipStore
from osabench.training.sampler import Example
from osabench.training.stream_sampler import draw_stream
from osabench.training.trainer import train_network
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest, create_rng
from osabench.utils.weights import load_tensors, save_tensors

SHARED_PREFIXES = ("trunk.encoder.", "trunk.decoder.")
IGNORED_SECTIONS = ("budget.", "data.phantom.", "stress.")
IGNORED_SETTINGS = {"frozen.streams", "train.batch", "train.lr", "train.plugin_lr_scale"}
IGNORED_SETTINGS |= {"train.cuda_graph"}
FRAMES_PER_STREAM = 2


class SharedWeights(NamedTuple):
    weights: dict[str, Tensor]
    """Of the encoder, and of the decoder that each model goes on training."""
    seconds: float


def load_shared_weights(training: Training) -> SharedWeights:
    """Load them from beside the runs, or else from the cache, or else train them.

    Training on other hardware gives other weights. The copy beside the runs keeps later runs
    comparable with those, whatever happens to the cache.
    """
    settings = {
        name: value
        for name, value in get_training_settings(training.protocol).items()
        if name not in IGNORED_SETTINGS and not name.startswith(IGNORED_SECTIONS)
    }
    key = compute_digest(settings, training.streams_digest, BENCHMARK_VERSION)
    with lock_entry(key, lambda: training.progress(0)) as directory:
        cached_path, checkpoint = directory / "encoder.safetensors", directory / "checkpoint"
        run_path = (training.encoder_directory or directory) / f"{key}.safetensors"
        if not (tensors := _load_if_intact(run_path)):
            if not (tensors := _load_if_intact(cached_path)):
                save_tensors(cached_path, tensors := _train_encoder(training, checkpoint))
                checkpoint.unlink(missing_ok=True)
            save_tensors(run_path, tensors)
    seconds = tensors.pop("seconds").item()
    return SharedWeights(tensors, seconds)


def _load_if_intact(path: Path) -> dict[str, Tensor] | None:
    try:
        return load_tensors(path)
    except InputError:
        return None


def _train_encoder(training: Training, checkpoint: Path) -> dict[str, Tensor]:
    """Train the whole trunk without a memory, on single labelled frames of the streams."""
    protocol, settings = training.protocol, training.protocol.frozen

    store = ClipStore(training.train, protocol.data, training.device)

    def draw_frames(step: int, budget_fraction: float) -> FrameBatch:
        rng, examples = create_rng("encoder frames", settings.seed, step), []
        stream_count = -(-settings.batch // FRAMES_PER_STREAM)
        for stream_index in range(step * stream_count, (step + 1) * stream_count):
            # The pool is drawn from settings.seed, so the encoder has seen none of its frames.
            sources, effects, labelled = draw_stream(training, ~settings.seed, stream_index)
            for index in rng.choice(labelled, FRAMES_PER_STREAM, len(labelled) < FRAMES_PER_STREAM):
                examples.append(Example([sources[index]], effects[[index]], [0]))
        return FrameBatch(examples[: settings.batch], store)

    recipe = {
        "budget": Budget(steps=settings.steps),
        "train": protocol.train.model_copy(update={"lr": settings.lr}),
    }
    stage = replace(
        training,
        protocol=protocol.model_copy(update=recipe),
        seed=settings.seed,
        checkpoint=checkpoint,
    )
    pretrained = protocol.network.pretrained
    network = create_network(NullMemory, Enhancer, protocol, settings.seed, pretrained=pretrained)
    trained = train_network(network, stage, 1, draw_frames)
    weights = {k: v.cpu() for k, v in trained.weights.items() if k.startswith(SHARED_PREFIXES)}
    return weights | {"seconds": torch.tensor(trained.seconds)}
