"""A protocol that trains in a second."""

import json
from pathlib import Path

import torch

import osabench
from osabench.config import load_protocol
from osabench.core.model import Training
from osabench.data.dataset import open_dataset
from osabench.data.exam_tracks import EXAM_TRACKS
from osabench.registry import Registry
from osabench.training.augment import BatchRenderer
from osabench.training.batches import draw_frame_batch, load_step_inputs
from osabench.training.clip_store import ClipStore

ROOT = Path(__file__).parents[2]
CPU = torch.device("cpu")
JOINT_SETTINGS = {
    "train": {"encoder": "joint", "tracks": [], "point_density": 0.054, "plugin_lr_scale": 1},
    "augment": {"rotate": 10, "shift": 0.06, "fade": 0.5},
    "tracks": [],
}
"""They turn the phantom into a protocol that trains end to end, on windows of clips."""
SETTINGS = JOINT_SETTINGS | {
    "data.size": 64,
    "data.phantom": {"train": 3, "val": 1, "test": 2},
    "network.backbone": "test_resnet",
    "network.pretrained": False,
    "network.precision": "float32",
    "budget.steps": 3,
    "train.batch": 2,
    "train.window": 3,
    "stress.long_clips": 1,
    "stress.long_frames": 30,
}
ARGUMENTS = [
    word for key, value in SETTINGS.items() for word in ("--set", f"{key}={json.dumps(value)}")
]


EXAM_SETTINGS = {key: value for key, value in SETTINGS.items() if key not in JOINT_SETTINGS}
EXAM_SETTINGS |= {"frozen.steps": 2, "frozen.streams": 4, "train.window": 6}


def create_protocol(overrides=None):
    return load_protocol("phantom", SETTINGS | (overrides or {}))


def list_memory_names():
    models = map((registry := Registry()).resolve_model, registry.list_names())
    return [model.name for model in models if isinstance(model, osabench.RecurrentModel)]


def load_clips(split):
    return open_dataset(create_protocol().data, None, [split]).splits[split]


def create_training(protocol, device=CPU):
    tracks = [EXAM_TRACKS[name] for name in protocol.train.tracks]
    return Training(protocol, load_clips("train"), [], 0, device, Path(), float, tracks)


def draw_batch(training, step=0, budget_fraction=0):
    store = ClipStore([], training.protocol.data, training.device)
    return draw_frame_batch(training, store, step, budget_fraction)


def render_batch(batch, training):
    """Return the frames, and the coverage of the labelled ones."""
    inputs = load_step_inputs(batch, len(batch.labelled_indices), 0, 0)
    return BatchRenderer(training.protocol, training.device).render_frames(inputs)


def train_model(
    model, directory, overrides=None, seed=0, progress=lambda fraction: None, device=CPU
):
    checkpoint = directory / "checkpoint.safetensors"
    return model.train(
        Training(
            create_protocol(overrides),
            load_clips("train"),
            load_clips("val"),
            seed,
            device,
            checkpoint,
            progress,
        )
    )


def run_models(models, out, overrides=None, **options):
    return osabench.run(
        models, overrides=SETTINGS | (overrides or {}), out=out, device="cpu", **options
    )
