"""A graph's convolutions as tensors that can be edited, with statistics of their inputs."""

from collections.abc import Collection, Iterable
from copy import deepcopy

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn.functional import unfold

from osabench.export.runtime import Arrays, OnnxStep

MAX_PATCHES_PER_FRAME = 256


class Convolution:
    def __init__(self, node: onnx.NodeProto, parameters: list[np.ndarray]) -> None:
        self.node = node
        self.weight, *self.biases = map(torch.tensor, parameters)
        self.input_maxima = torch.zeros(self.weight.shape[1])
        self.gram = torch.zeros(2 * [self.weight[0].numel()])
        """XᵀX, where a row of X is an input patch."""

    def add_input(self, features: Tensor, generator: torch.Generator) -> None:
        """Update the statistics with `features` [1, C, H, W]."""
        self.input_maxima = torch.maximum(self.input_maxima, features.amax((0, 2, 3)))
        dilation, padding, stride = (
            tuple(_get_attribute(self.node, name, default)[:2])
            for name, default in (("dilations", [1, 1]), ("pads", [0, 0]), ("strides", [1, 1]))
        )
        [patches] = unfold(features, self.weight.shape[2:], dilation, padding, stride)
        indices = torch.randperm(patches.shape[1], generator=generator)[:MAX_PATCHES_PER_FRAME]
        self.gram.addmm_(sample := patches[:, indices], sample.T)

    def store_parameters(self, graph: onnx.GraphProto) -> None:
        """Add new initializers, since other nodes may share the old ones."""
        for index, tensor in enumerate([self.weight, *self.biases], 1):
            self.node.input[index] = name = f"{self.node.name}/input{index}"
            graph.initializer.append(numpy_helper.from_array(tensor.numpy(), name))


def measure_convolutions(
    model: onnx.ModelProto, state: Arrays, names: Collection[str], samples: Iterable[Arrays]
) -> list[Convolution]:
    """Run `model` on `samples`, for the dense 2-D convolutions among the nodes called `names`."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    convolutions = [
        Convolution(node, [numpy_helper.to_array(constants[name]) for name in node.input[1:]])
        for node in model.graph.node
        if node.op_type == "Conv"
        and node.name in names
        and constants.keys() >= set(node.input[1:])
        and len(constants[node.input[1]].dims) == 4
        and _get_attribute(node, "group", 1) == 1
    ]
    input_names = list(dict.fromkeys(layer.node.input[0] for layer in convolutions))
    probe, generator = deepcopy(model), torch.Generator().manual_seed(0)
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, input_names))
    session = OnnxStep(probe.SerializeToString(), state).session
    for sample in samples:
        inputs = dict(zip(input_names, session.run(input_names, sample), strict=True))
        for layer in convolutions:
            layer.add_input(torch.from_numpy(inputs[layer.node.input[0]]), generator)
    return convolutions


def _get_attribute[T](node: onnx.NodeProto, name: str, default: T) -> T:
    values = (helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(values, default)
