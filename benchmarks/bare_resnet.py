"""The reference for speed, as a plugin: timm's ResNet-50 to stride 16, and nothing else.

It runs in float32, eagerly, one frame at a time.
"""

import timm
import torch

from osabench import Model, Segmented, Segmenter, hookimpl


class Features(Segmented):
    def compute_mask(self, shape):
        """The reference computes no mask."""


class BareSegmenter(Segmenter):
    def __init__(self, size, device):
        super().__init__(size, device)
        self.network = timm.create_model("resnet50", features_only=True, out_indices=[3])
        self.network.eval().to(device)

    def advance(self, frames, state):
        images = (frames[:, None, None] / 255).repeat(1, 1, 3, 1, 1)
        return [Features(self.network(image)[0], ()) for image in images]

    def segment(self, frames):
        return list(self.stream_frames(frames))

    def parameter_count(self):
        return sum(parameter.numel() for parameter in self.network.parameters())


class BareResNet(Model):
    def create_untrained(self, protocol, device: torch.device):
        return BareSegmenter(protocol.data.size, device)

    def train(self, training):
        raise TypeError("The reference segments nothing, and can only be timed.")

    def load(self, weights, protocol, device):
        return self.create_untrained(protocol, device)


@hookimpl
def osabench_models():
    return [BareResNet("bare-resnet50")]
