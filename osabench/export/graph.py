"""Tracing a network's streaming step to ONNX, through its memory's own `read` and `write`."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import numpy as np
import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from osabench.core.memory import State, get_state_tensors, map_state
from osabench.export.decompositions import DECOMPOSITIONS
from osabench.inference.segmenter import NetworkSegmenter
from osabench.nn.network import Network
from osabench.utils.errors import InputError

SCOPE_KEY = "pkg.torch.onnx.name_scopes"


class StreamingStep(nn.Module):
    def __init__(self, network: Network, template: State) -> None:
        super().__init__()
        self.network = network
        self._restore_state = lambda tensors: map_state(lambda _: next(tensors), template)

    def forward(self, frame: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        output = self.network(frame[None].float() / 255, self._restore_state(iter(tensors)))
        return output.logits[0], *get_state_tensors(output.states[0])


def trace_step(segmenter: NetworkSegmenter) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Return the graph and the initial state. A node's name starts with its module's."""
    network = segmenter.network
    state = network.memory.initial_state(1, segmenter.grid, segmenter.device)
    # A tensor that occurs twice in the state would become one input.
    tensors = [
        t.detach().clone(memory_format=torch.contiguous_format) for t in get_state_tensors(state)
    ]
    names = [f"state_{index}" for index in range(len(tensors))]
    frame = torch.zeros(1, segmenter.size, segmenter.size, dtype=torch.uint8)
    try:
        with silence_libraries():
            program = torch.export.export(StreamingStep(network, state), (frame, *tensors))
            exported = torch.onnx.export(
                program.run_decompositions(DECOMPOSITIONS),
                input_names=["frame", *names],
                output_names=["scores", *(f"next_{name}" for name in names)],
                # Its rewrites take an epsilon such as 1e-12 for zero, and remove the addition.
                optimize=False,
                verbose=False,
            )
            assert exported is not None
            optimizer.fold_constants(exported.model, input_size_limit=2**20)
            optimizer.remove_unused_nodes(exported.model)
    except Exception as error:
        raise InputError(
            f"The model cannot be exported to ONNX: {_describe_error(error)}."
        ) from error
    model = exported.model_proto
    for node in model.graph.node:
        scopes = next((entry.value for entry in node.metadata_props if entry.key == SCOPE_KEY), "")
        module = max(re.findall(r"'network\.([\w.]+)'", scopes), key=len, default="step")
        node.name = f"{module}/{node.name}"
    _remove_metadata(model.graph)
    return model, {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)}


def _remove_metadata(graph: onnx.GraphProto) -> None:
    """It has stack traces, with this machine's paths."""
    values = [*graph.input, *graph.output, *graph.initializer, *graph.value_info]
    for item in [graph, *graph.node, *values]:
        del item.metadata_props[:]
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            _remove_metadata(attribute.g)


def _describe_error(error: BaseException) -> str:
    """Name the operator, which the innermost cause mentions."""
    while error.__cause__:
        error = error.__cause__
    if "data-dependent" in str(error):
        return "it branches on a tensor's value (the operator aten.item)"
    if match := re.search(r"\b(?:aten|prims)[.:]+\w+", str(error)):
        return f"the operator {match[0]} is not supported"
    return f"{type(error).__name__}: {str(error).strip().splitlines()[0]}"


@contextmanager
def silence_libraries() -> Iterator[None]:
    """The exporter and the quantiser log advice that their caller cannot act on."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
