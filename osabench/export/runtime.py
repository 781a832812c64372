"""Running an exported step with ONNX Runtime and NumPy. This module never imports torch."""

import os
from collections.abc import Iterable, Iterator
from types import ModuleType

import numpy as np
from PIL import Image

from osabench.core.clip import Pixels, resize_image
from osabench.utils.errors import DivergenceError, InputError

type Arrays = dict[str, np.ndarray]


def import_onnxruntime() -> ModuleType:
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError('ONNX needs the extra: pip install "osabench[onnx]"') from error
    return onnxruntime


class OnnxStep:
    def __init__(self, graph: bytes, initial_state: Arrays) -> None:
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        # By default it uses every core of the machine, even those that this process may not use.
        has_affinity = hasattr(os, "sched_getaffinity")
        options.intra_op_num_threads = len(os.sched_getaffinity(0)) if has_affinity else 0
        # Idle threads must leave their cores to the caller's decoding and encoding.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.initial_state, self.size = initial_state, self.session.get_inputs()[0].shape[-1]
        self._output_names = ["scores", *(f"next_{name}" for name in initial_state)]

    def run_step(self, inputs: Arrays) -> tuple[np.ndarray, Arrays]:
        """Return the scores and the next state."""
        scores, *state = self.session.run(self._output_names, inputs)
        return scores, dict(zip(self.initial_state, state, strict=True))

    def run_stream(self, frames: Iterable[Pixels]) -> Iterator[tuple[Arrays, np.ndarray]]:
        """Yield each step's inputs and scores, for frames of any size."""
        state = self.initial_state
        for frame in frames:
            inputs = {"frame": resize_image(frame, self.size)[None]} | state
            scores, state = self.run_step(inputs)
            yield inputs, scores


def compute_mask(scores: np.ndarray, shape: tuple[int, ...]) -> Pixels:
    """Return the argmax of `scores` [classes, h, w], after a bilinear resize to `shape`."""
    if not np.isfinite(scores).all():
        raise DivergenceError("the model's output is not finite")
    mask, margins = np.zeros(shape, np.uint8), scores[1:] - scores[0]
    if not (is_positive := (margins > 0).any(0)).any():
        return mask
    # Only the margins over the background are resized, and only around their positive cells.
    scales = np.divide(shape, is_positive.shape)
    cells = np.argwhere(is_positive)
    top, left = start = ((cells.min(0) - 1) * scales).clip(0).astype(int)
    bottom, right = end = np.minimum(np.ceil((cells.max(0) + 2) * scales), shape).astype(int)
    corners = np.minimum([start / scales, end / scales], is_positive.shape)
    box, region = tuple(corners[:, ::-1].flat), mask[top:bottom, left:right]
    best = np.zeros((), np.float32)
    for label, margin in enumerate(margins, 1):
        image = Image.fromarray(margin).resize(region.shape[::-1], Image.Resampling.BILINEAR, box)
        np.copyto(region, label, where=(resized := np.asarray(image)) > best)
        best = np.maximum(best, resized)
    return mask
