"""Segmenters with known outputs."""

import torch

from osabench import Segmented, Segmenter


class Threshold(Segmenter):
    """Bright pixels are the ventricle."""

    def __init__(self, size):
        super().__init__(size, torch.device("cpu"))

    def advance(self, frames, state):
        return [Segmented(torch.stack([100 - frame, frame - 100]), ()) for frame in frames.float()]

    def parameter_count(self):
        return 0


class FirstFrame(Threshold):
    """Repeats its output for the first frame. Its matrix is 3 times the identity."""

    tokens = 2

    def advance(self, frames, state):
        state = super().advance(frames[:1], None)[0].scores if state is None else state
        return [Segmented(state, state)] * len(frames)

    def matrix(self, state):
        return 3 * torch.eye(6)[None]
