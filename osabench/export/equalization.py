"""Rescaling channels between convolutions, so that one int8 scale suits all of a feature map."""

from collections import defaultdict
from collections.abc import Sequence

import onnx

from osabench.export.convolutions import Convolution

MAX_GAIN = 30
"""Limits the gain of a channel that calibration has hardly activated."""


def equalize_channels(graph: onnx.GraphProto, convolutions: Sequence[Convolution]) -> None:
    """Give equal maxima to the channels of each ReLU that only convolutions surround.

    ReLU and max pooling commute with a positive factor, so the graph's outputs do not change.
    """
    layers_by_name = {layer.node.name: layer for layer in convolutions}
    consumers = defaultdict[str, list[onnx.NodeProto]](list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)

    for producer in convolutions:
        nodes = consumers[producer.node.output[0]]
        if [node.op_type for node in nodes] != ["Relu"]:
            continue
        while [node.op_type for node in nodes] in (["Relu"], ["MaxPool"]):
            nodes = consumers[nodes[0].output[0]]
        if nodes and all(node.name in layers_by_name for node in nodes):
            _rescale_channels(producer, [layers_by_name[node.name] for node in nodes])


def _rescale_channels(producer: Convolution, consumers: list[Convolution]) -> None:
    maxima = consumers[0].input_maxima + 1e-12
    gains = (maxima.max() / maxima).clamp(max=MAX_GAIN)
    producer.weight *= gains[:, None, None, None]
    producer.biases = [bias * gains for bias in producer.biases]
    for consumer in consumers:
        consumer.weight /= gains[:, None, None]
        patch_gains = gains.repeat_interleave(consumer.weight[0, 0].numel())
        consumer.gram *= patch_gains.outer(patch_gains)
