"""The stage that the runs of a frozen protocol share: the encoder, and its cached features."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from osabench.config import get_settings
from osabench.core.clip import Clip
from osabench.core.memory import Enhancer, NullMemory
from osabench.core.protocol import Protocol
from osabench.data.feature_set import FeatureSet, FrameEncoder, UniqueFrames, open_feature_set
from osabench.evaluation.requests import generate_requests
from osabench.inference.cached import create_frame_encoder
from osabench.nn.construction import create_network
from osabench.registry import Registry
from osabench.training.frozen_encoder import SHARED_PREFIXES
from osabench.utils.hashing import compute_digest

STREAM_SETTINGS = ("data.sector", "tracks", "stress.", "train.window", "train.shadows")


def create_weights_encoder(
    weights: dict[str, Tensor], protocol: Protocol, device: torch.device
) -> FrameEncoder:
    """Take the frozen part of any network's `weights`."""
    network = create_network(NullMemory, Enhancer, protocol, 0, pretrained=False)
    shared = {name: value for name, value in weights.items() if name.startswith(SHARED_PREFIXES)}
    network.load_state_dict(shared, strict=False)
    return create_frame_encoder(network, protocol, device)


def open_scored_features(
    registry: Registry,
    encoder: FrameEncoder,
    clips: Sequence[Clip],
    clips_digest: str,
    protocol: Protocol,
    progress: Callable[[float], None],
) -> FeatureSet:
    """Cache every frame that scoring `clips` shows."""

    def collect_frames(unique: UniqueFrames) -> dict[str, np.ndarray]:
        for requests in generate_requests(registry, clips, protocol):
            for request in requests:
                for _, slices in request.list_segments(protocol.data.size):
                    unique.add_frames(frame for frames in slices for frame in frames)
        return {}

    settings = {k: v for k, v in get_settings(protocol).items() if k.startswith(STREAM_SETTINGS)}
    tracks = [registry.resolve_component("track", name) for name in protocol.tracks]
    key = compute_digest(clips_digest, settings, registry.compute_source_digest(tracks))
    return open_feature_set(key, encoder, collect_frames, progress)
