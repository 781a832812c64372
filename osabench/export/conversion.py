"""From a segmenter to an ONNX graph for one runtime, and the segmenter that runs that graph."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from osabench.core.clip import Clip, Pixels
from osabench.core.model import Segmenter
from osabench.core.protocol import Protocol
from osabench.evaluation.requests import generate_requests
from osabench.export.exported_file import Runtime
from osabench.export.runtime import Arrays, OnnxStep, import_onnxruntime
from osabench.export.segmenter import OnnxSegmenter
from osabench.inference.segmenter import NetworkSegmenter
from osabench.registry import Registry
from osabench.utils.errors import InputError

CALIBRATION_PATIENT_COUNT = 32
CALIBRATION_FRAME_COUNT = 600


class Conversion(NamedTuple):
    model: Any
    """An onnx.ModelProto."""
    initial_state: Arrays
    segmenter: OnnxSegmenter


def convert_segmenter(
    segmenter: Segmenter, runtime: Runtime, list_streams: Callable[[], Iterator[list[Pixels]]]
) -> Conversion:
    """`segmenter` runs in float32 on a CPU. Only int8 calls `list_streams`, for calibration."""
    if not isinstance(segmenter, NetworkSegmenter):
        raise InputError("Only a RecurrentModel can be exported to ONNX.")
    import_onnxruntime()
    from osabench.export.graph import trace_step
    from osabench.export.quantization import quantize_model

    model, state = trace_step(segmenter)
    if runtime == "onnx-int8":
        model = quantize_model(model, state, list_streams())
    costs = segmenter.parameter_count(), segmenter.count_frame_flops()
    step = OnnxStep(model.SerializeToString(), state)
    return Conversion(model, state, OnnxSegmenter(step, runtime, *costs))


def generate_calibration_streams(
    registry: Registry, clips: Sequence[Clip], protocol: Protocol
) -> Iterator[list[Pixels]]:
    """Yield the start of one scored stream for each of some patients, taking turns by track."""
    patients = list(dict.fromkeys(clip.patient for clip in clips))
    indices = np.linspace(0, len(patients) - 1, min(CALIBRATION_PATIENT_COUNT, len(patients)))
    selected = {patients[round(index)] for index in indices}
    subset = [clip for clip in clips if clip.patient in selected]
    for index, requests in enumerate(
        generate_requests(registry, subset, remove_long_track(protocol))
    ):
        streams = requests[index % len(requests)].streams
        yield list(
            islice(streams[len(streams) // 2].frames, CALIBRATION_FRAME_COUNT // len(selected))
        )


def remove_long_track(protocol: Protocol) -> Protocol:
    stress = protocol.stress.model_copy(update={"long_clips": 0})
    return protocol.model_copy(update={"stress": stress})
