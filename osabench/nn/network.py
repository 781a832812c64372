"""The forward pass for training and inference: the trunk, an enhancer and a memory."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from osabench.core.memory import Enhancer, Memory, State
from osabench.nn.trunk import FeaturePyramid, Trunk, flatten_to_tokens
from osabench.utils.hashing import compute_digest

WIDTH_DEPENDENT_PREFIXES = ("keys.", "values.", "fusion.recall.", "fusion.embed.")


class NetworkOutput(NamedTuple):
    logits: Tensor
    coarse_logits: Tensor
    states: list[State]
    """The state after each frame."""
    memory_loss: Tensor | None


class MemoryStep(NamedTuple):
    """The arguments of a frame's write, and what the frame has read."""

    state: State
    key: Tensor
    value: Tensor
    context: Tensor
    readout: Tensor


class Network(nn.Module):
    reads_after_write = False
    """Whether a frame reads from a state that includes its own content, without its mask."""
    observer: Callable[[MemoryStep], None] | None = None

    def __init__(self, trunk: Trunk, enhancer: Enhancer, memory: Memory) -> None:
        super().__init__()
        self.trunk = trunk.to(memory_format=torch.channels_last)
        self.enhancer = enhancer
        self.memory = memory

    def forward(
        self, frames: Tensor, state: State | None = None, output_indices: Tensor | None = None
    ) -> NetworkOutput:
        """Segment frames [T, B, H, W] in [0, 1], starting from `state` (None starts a clip).

        Logits are [T * B, classes, H / 4, W / 4], or only the rows `output_indices` if given.
        """
        pyramid = self.encode_frames(frames.flatten(0, 1), output_indices)
        return self.forward_features(pyramid, frames.shape[1], state, output_indices)

    def encode_frames(self, frames: Tensor, output_indices: Tensor | None = None) -> FeaturePyramid:
        """Run the layers that a frozen protocol caches: the encoder and the skip projections."""
        *skips, context = self.trunk.encoder(frames)
        stride4, stride8 = (
            skip if output_indices is None else skip[output_indices] for skip in skips
        )
        decoder = self.trunk.decoder
        return FeaturePyramid(decoder.stride4.skip(stride4), decoder.stride8.skip(stride8), context)

    def list_frozen_modules(self) -> list[nn.Module]:
        return [
            self.trunk.encoder,
            self.trunk.decoder.stride4.skip,
            self.trunk.decoder.stride8.skip,
        ]

    def digest_frozen_modules(self) -> str:
        tensors = (t for module in self.list_frozen_modules() for t in module.state_dict().values())
        return compute_digest(*(tensor.cpu().numpy() for tensor in tensors))

    def digest_initial_weights(self) -> str:
        """Digest the trunk's weights, but for those whose shapes depend on Ck or Cv."""
        weights = self.trunk.state_dict()
        names = (name for name in weights if not name.startswith(WIDTH_DEPENDENT_PREFIXES))
        return compute_digest(*(weights[name].numpy() for name in names))

    def forward_features(
        self,
        pyramid: FeaturePyramid,
        batch_size: int,
        state: State | None,
        output_indices: Tensor | None,
    ) -> NetworkOutput:
        """Continue `forward` from the output of `encode_frames`."""
        trunk, memory, (stride4, stride8, features) = self.trunk, self.memory, pyramid
        key_features, value_features = self.enhancer(features)
        keys = trunk.keys(key_features)
        contents = 0.5 * flatten_to_tokens(trunk.values(value_features)).float()
        autocast_disabled = torch.autocast(features.device.type, enabled=False)
        if state is None:
            grid = features.shape[2], features.shape[3]
            with autocast_disabled:
                state = memory.initial_state(batch_size, grid, features.device)

        fused_features, coarse_logits, states, losses = [], [], [], []
        time_steps = (tensor.split(batch_size) for tensor in (features, keys, contents))
        for frame_features, key, content in zip(*time_steps, strict=True):
            context = flatten_to_tokens(frame_features).float()
            with autocast_disabled:
                read_state = (
                    memory.write(state, key, content, context) if self.reads_after_write else state
                )
                readout = memory.read(read_state, key, context)
            fused, coarse, mask_embedding = trunk.fusion(frame_features, readout)
            value = content + mask_embedding
            if self.observer:
                self.observer(MemoryStep(state, key, value, context, readout))
            with autocast_disabled:
                if self.training and (loss := memory.loss(state, key, value, context)) is not None:
                    losses.append(loss)
                state = memory.write(state, key, value, context)
            fused_features.append(fused)
            coarse_logits.append(coarse)
            states.append(state)

        feature_maps = [torch.cat(coarse_logits), torch.cat(fused_features)]
        if output_indices is not None:
            feature_maps = [tensor[output_indices] for tensor in feature_maps]
        memory_loss = torch.stack(losses).mean() if losses else None
        logits = trunk.decoder(feature_maps[1], stride8, stride4)
        return NetworkOutput(logits, feature_maps[0], states, memory_loss)
