"""The trunk: encoder, key and value projections, fusion and decoder.

The modules' attribute names are the keys of stored weights.
"""

import math
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from osabench.core.memory import Dims
from osabench.core.protocol import Protocol

STRIDE = 16
CELLS_PER_TOKEN = 4
"""The number of coarse mask cells along each side of a token."""
FREQUENCY_COUNT = 8
DECODER_CHANNELS = {8: 64, 4: 32}
"""By stride."""
DEFAULT_NORMALIZATION = (0.45, 0.225)
"""The mean and SD of grey ImageNet, which apply to weights that store no `normalization`."""


class FeaturePyramid(NamedTuple):
    stride4: Tensor
    stride8: Tensor
    stride16: Tensor


def flatten_to_tokens(features: Tensor) -> Tensor:
    """[B, C, H, W] -> [B, N, C], in row-major order."""
    return features.flatten(2).mT


def unflatten_to_grid(tokens: Tensor, grid: torch.Size) -> Tensor:
    return tokens.mT.unflatten(2, grid)


def _create_conv_norm(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels))


class Encoder(nn.Module):
    """Frames in [0, 1] -> context features at stride 16, and skip features at strides 4 and 8."""

    normalization: Tensor | None

    def __init__(
        self, backbone: nn.Module, channels: list[int], dims: Dims, protocol: Protocol
    ) -> None:
        super().__init__()
        self.size = protocol.data.size
        self.backbone = backbone
        self.has_nhwc_maps = getattr(backbone, "output_fmt", None) == "NHWC"
        self.dropout = nn.Dropout2d(protocol.train.dropout)
        self.neck = _create_conv_norm(channels[2], dims.context, 1)
        self.register_buffer("normalization", _read_normalization(backbone))
        self.register_load_state_dict_pre_hook(_match_stored_normalization)

    def forward(self, frames: Tensor) -> FeaturePyramid:
        mean, sd = DEFAULT_NORMALIZATION if self.normalization is None else self.normalization
        # With one channel the memory format is ambiguous. These strides select channels-last.
        images = ((frames - mean) / sd)[..., None].permute(0, 3, 1, 2)
        stride4, stride8, stride16 = (
            feature_map.permute(0, 3, 1, 2) if self.has_nhwc_maps else feature_map
            for feature_map in self.backbone(images)
        )
        return FeaturePyramid(stride4, stride8, self.neck(self.dropout(stride16)))


def _read_normalization(backbone: nn.Module) -> Tensor | None:
    """Average the mean and SD in timm's configuration over RGB. Return None for ImageNet's."""
    if not (config := getattr(backbone, "pretrained_cfg", None)):
        return None
    values = fmean(config["mean"]), fmean(config["std"])
    return None if math.dist(values, DEFAULT_NORMALIZATION) < 0.005 else torch.tensor(values)


def _match_stored_normalization(
    encoder: Encoder, weights: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    """Weights keep the normalisation of their training, whatever timm's configuration says."""
    if f"{prefix}normalization" in weights:
        if encoder.normalization is None:
            encoder.normalization = next(encoder.parameters()).new_empty(2)
    elif any(key.startswith(f"{prefix}backbone.") for key in weights):
        encoder.normalization = None


class KeyProjection(nn.Module):
    """Unit-length keys: a positional embedding plus 0.3 times a projection of the features."""

    basis: Tensor

    def __init__(self, dims: Dims, grid_size: int) -> None:
        super().__init__()
        self.content = nn.Conv2d(dims.context, dims.key, 1)
        self.position = nn.Parameter(nn.init.orthogonal_(torch.empty(FREQUENCY_COUNT**2, dims.key)))
        cosines = create_cosine_basis(grid_size)
        self.register_buffer("basis", torch.kron(cosines, cosines), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        content = flatten_to_tokens(self.content(features)).float()
        return F.normalize(0.3 * content + self.basis @ self.position, dim=-1)


def create_cosine_basis(length: int) -> Tensor:
    """Return the DCT-II basis [length, FREQUENCY_COUNT]. Distinct rows are nearly orthogonal."""
    centres, frequencies = (torch.arange(length) + 0.5) / length, torch.arange(FREQUENCY_COUNT)
    return torch.cos(math.pi * centres[:, None] * frequencies) * (1 + frequencies.sign()).sqrt()


class Fusion(nn.Module):
    """Fuses a frame's features with the memory's readout, and predicts a coarse mask.

    It uses group norm: in the recurrence, batch statistics would leak information across frames.
    """

    def __init__(self, dims: Dims, class_count: int) -> None:
        super().__init__()
        channels = dims.context
        self.recall = nn.Conv2d(dims.value, channels, 1, bias=False)
        self.mix = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.GroupNorm(8, channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.GroupNorm(8, channels),
            nn.ReLU(inplace=True),
        )
        self.coarse = nn.Conv2d(channels, class_count * CELLS_PER_TOKEN**2, 1)
        self.embed = nn.Conv2d((class_count - 1) * CELLS_PER_TOKEN**2, dims.value, 1, bias=False)

    def forward(self, features: Tensor, readout: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fused features, the coarse logits and the mask embedding [B, N, Cv]."""
        readout = F.rms_norm(readout, readout.shape[-1:], eps=1e-12)
        fused = self.mix(features + self.recall(unflatten_to_grid(readout, features.shape[2:])))
        coarse = self.coarse(fused)
        foreground = coarse.unflatten(1, (-1, CELLS_PER_TOKEN**2)).softmax(1)[:, 1:].flatten(1, 2)
        embedding = flatten_to_tokens(self.embed(2 * foreground - 1))
        return fused, F.pixel_shuffle(coarse, CELLS_PER_TOKEN), embedding


class Decoder(nn.Module):
    """Fused features and skip features, after their `skip` projections -> logits at stride 4."""

    def __init__(self, channels: list[int], dims: Dims, class_count: int) -> None:
        super().__init__()
        self.stride8 = _UpsampleBlock(dims.context, channels[1], DECODER_CHANNELS[8])
        self.stride4 = _UpsampleBlock(DECODER_CHANNELS[8], channels[0], DECODER_CHANNELS[4])
        self.logits = nn.Conv2d(DECODER_CHANNELS[4], class_count, 1)

    def forward(self, fused: Tensor, stride8: Tensor, stride4: Tensor) -> Tensor:
        return self.logits(self.stride4(self.stride8(fused, stride8), stride4))


class _UpsampleBlock(nn.Module):
    def __init__(self, coarse_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.coarse = _create_conv_norm(coarse_channels, out_channels, 1)
        self.skip = _create_conv_norm(skip_channels, out_channels, 1)
        self.mix = _create_conv_norm(out_channels, out_channels, 3)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        upsampled = F.interpolate(self.coarse(coarse), skip.shape[2:], mode="bilinear")
        return self.mix((upsampled + skip).relu_()).relu_()


class Trunk(nn.Module):
    def __init__(
        self, backbone: nn.Module, channels: list[int], dims: Dims, protocol: Protocol
    ) -> None:
        super().__init__()
        data = protocol.data
        self.encoder = Encoder(backbone, channels, dims, protocol)
        self.keys = KeyProjection(dims, data.size // STRIDE)
        self.values = nn.Conv2d(dims.context, dims.value, 1)
        self.fusion = Fusion(dims, data.classes)
        self.decoder = Decoder(channels, dims, data.classes)
