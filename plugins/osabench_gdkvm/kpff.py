"""Key-pixel feature fusion."""

from torch import Tensor, nn

from osabench import Enhancer


class KPFF(Enhancer):
    """Keys from gF + (1 − g)P: a gate between local-plus-global features F and pixel features P."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.local = nn.Conv2d(channels, channels, 3, padding=1)
        self.pixel = nn.Sequential(
            nn.Conv2d(channels, channels, 1), nn.ReLU(), nn.Conv2d(channels, channels, 3, padding=1)
        )
        self.gate = nn.Conv2d(channels, 1, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        local = self.local(features)
        F, P = local + local.mean((2, 3), keepdim=True), self.pixel(features)
        g = self.gate(F).sigmoid()
        return g * F + (1 - g) * P, features
