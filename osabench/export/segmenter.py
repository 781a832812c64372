"""The Segmenter of an exported step, through which it is scored and timed like any model."""

import torch
from torch import Tensor

from osabench.core.memory import State
from osabench.core.model import Segmented, Segmenter
from osabench.export.exported_file import Runtime
from osabench.export.runtime import OnnxStep


class OnnxSegmenter(Segmenter):
    execution = "ONNX Runtime"

    def __init__(
        self, step: OnnxStep, runtime: Runtime, parameter_count: int, flop_count: int
    ) -> None:
        super().__init__(step.size, torch.device("cpu"))
        self.precision = "int8" if runtime == "onnx-int8" else "float32"
        self._step, self._parameter_count, self._flop_count = step, parameter_count, flop_count

    def advance(self, frames: Tensor, state: State | None) -> list[Segmented]:
        arrays, outputs = self._step.initial_state, []
        if state is not None:
            arrays = dict(zip(arrays, map(Tensor.numpy, state), strict=True))
        for frame in frames.numpy():
            scores, arrays = self._step.run_step({"frame": frame[None]} | arrays)
            next_state = tuple(map(torch.from_numpy, arrays.values()))
            outputs.append(Segmented(torch.from_numpy(scores), next_state))
        return outputs

    def parameter_count(self) -> int:
        return self._parameter_count

    def count_frame_flops(self) -> int:
        return self._flop_count
