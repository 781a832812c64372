"""Anatomical prior-aware feature enhancement."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from osabench import Enhancer

KERNEL_SIZE = 7


def decompose_contrast(X: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return X⁺, X⁻ and the local mean M, all [B, C, H, W], such that X = X⁺ − X⁻ + M."""
    M = avg_pool2d(X, KERNEL_SIZE, stride=1, padding=KERNEL_SIZE // 2, count_include_pad=False)
    contrast = X - M
    return contrast.relu(), (-contrast).relu(), M


class ContrastFusion(nn.Module):
    """Z = λH⁺ + (1 − λ)H⁻, from the positive and negative local contrast X⁺ and X⁻."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.positive, self.negative = (
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1, bias=False),
                nn.BatchNorm2d(channels),
                nn.ReLU(inplace=True),
            )
            for _ in range(2)
        )
        self.gate = nn.Conv2d(2 * channels, channels, 1)

    def forward(self, X_positive: Tensor, X_negative: Tensor) -> Tensor:
        H_positive, H_negative = self.positive(X_positive), self.negative(X_negative)
        lam = self.gate(torch.cat([H_positive, H_negative], 1)).sigmoid()
        return torch.lerp(H_negative, H_positive, lam)


class APFE(Enhancer):
    """One contrast fusion for the keys, and another for the values."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.keys, self.values = ContrastFusion(channels), ContrastFusion(channels)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        X_positive, X_negative, _ = decompose_contrast(features)
        return self.keys(X_positive, X_negative), self.values(X_positive, X_negative)
