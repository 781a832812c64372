"""Static int8 quantisation of the layers outside the recurrence."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxscript.optimizer import remove_unused_nodes

from osabench.core.clip import Pixels
from osabench.export.convolutions import measure_convolutions
from osabench.export.equalization import equalize_channels
from osabench.export.graph import silence_libraries
from osabench.export.rounding import round_weights
from osabench.export.runtime import Arrays, OnnxStep

QUANTIZED_PREFIXES = (
    "trunk.encoder.backbone",
    "trunk.encoder.neck",
    "trunk.decoder.stride",
    "enhancer",
)
QUANTIZED_OPERATORS = ("Conv", "Relu", "MaxPool")
CALIBRATION_STRIDE = 4
"""Neighbouring frames are alike, so only one of this many is used."""
MAX_WEIGHT_LEVEL = 64
"""That of ONNX Runtime's `reduce_range`."""


class _Calibration(CalibrationDataReader):
    def __init__(self, samples: Iterable[Arrays]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


def quantize_model(
    model: onnx.ModelProto, state: Arrays, streams: Iterable[Iterable[Pixels]]
) -> onnx.ModelProto:
    """Quantise weights per channel, and activations by their ranges on `streams`. Edits `model`."""
    names = [
        node.name
        for node in model.graph.node
        if node.name.startswith(QUANTIZED_PREFIXES)
        and (
            node.op_type in QUANTIZED_OPERATORS
            or (node.op_type == "Add" and "backbone" in node.name)
        )
    ]
    step = OnnxStep(model.SerializeToString(), state)
    samples = [
        inputs
        for frames in streams
        for inputs, _ in islice(step.run_stream(frames), 0, None, CALIBRATION_STRIDE)
    ]
    convolutions = measure_convolutions(model, state, names, samples)
    equalize_channels(model.graph, convolutions)
    for layer in convolutions:
        rounded = round_weights(layer.weight.flatten(1), layer.gram, MAX_WEIGHT_LEVEL)
        layer.weight = rounded.reshape(layer.weight.shape)
        layer.store_parameters(model.graph)
    # The calibrator's session would log a warning for each replaced initializer.
    remove_unused_nodes(model)
    with TemporaryDirectory() as directory, silence_libraries():
        onnx.save(model, source := Path(directory, "float32.onnx"))
        quantize_static(
            source,
            target := Path(directory, "int8.onnx"),
            _Calibration(samples),
            per_channel=True,
            # Without VNNI, sums of products with 8-bit weights overflow.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_quantize=names,
        )
        return onnx.load(target)
