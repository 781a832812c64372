"""Prepacked, fused oneDNN convolutions for inference on a CPU, without a compiler.

By default, torch reorders a convolution's weights on every call, and runs each ReLU and residual
addition as a separate kernel. For a single frame, that overhead is 20 % of the latency.
"""

import logging
import operator
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, fx, nn

from osabench.nn.network import Network
from osabench.utils.errors import summarize_error
from osabench.utils.modules import copy_module

log = logging.getLogger(__name__)
onednn = torch.ops.mkldnn


@cache
def can_pack(dtype: torch.dtype) -> bool:
    """Test the operators against a plain convolution, since torch may change private ones."""
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            conv = nn.Conv2d(8, 16, 3, stride=2, padding=1, groups=2)
            inputs = torch.randn(2, 8, 6, 6).contiguous(memory_format=torch.channels_last)
            forward, plain = _PackedForward(conv, dtype), conv(inputs)
            residual = torch.randn_like(plain)
            actual = [forward(inputs), forward(inputs, "relu"), forward(inputs, "relu", residual)]
            expected = torch.stack([plain, plain.relu(), (plain + residual).relu()])
            if not torch.stack(actual).float().allclose(expected, rtol=0.02, atol=0.02):
                raise ValueError("their output differs from a plain convolution's")
    except Exception as error:
        log.warning("Inference is slower, without oneDNN's operators: %s", summarize_error(error))
        return False
    return True


def pack_network(network: Network, run_example: Callable[[Network], object]) -> Network:
    """Return a packed copy with shared parameters. `run_example` calls it on a typical input."""
    packed = copy_module(network, network.parameters())
    packed_forwards: dict[nn.Module, _PackedForward] = {}

    def record_conv(conv: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        is_supported = conv.padding_mode == "zeros" and not isinstance(conv.padding, str)
        if is_supported and inputs and output.is_contiguous(memory_format=torch.channels_last):
            packed_forwards[conv] = _PackedForward(conv, output.dtype)

    # The memory is excluded: it may differentiate its layers or replace their weights at run time.
    layers = [*packed.trunk.modules(), *packed.enhancer.modules()]
    convs = [layer for layer in layers if type(layer) is nn.Conv2d]
    hooks = [conv.register_forward_hook(record_conv) for conv in convs]
    run_example(packed)
    for hook in hooks:
        hook.remove()
    for conv, forward in packed_forwards.items():
        conv.forward = forward
    packed.trunk.encoder.backbone = _fuse_relus(packed.trunk.encoder.backbone)
    return packed


class _PackedForward:
    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        conv_options = conv.padding, conv.stride, conv.dilation, conv.groups
        weight, bias = conv.weight.to(dtype), None if conv.bias is None else conv.bias.to(dtype)

        # The optimal layout depends on the batch size: one frame, a full chunk or a partial chunk.
        @lru_cache(3)
        def pack_arguments(shape: torch.Size) -> tuple[object, ...]:
            packed_weight = onednn._reorder_convolution_weight(weight, *conv_options, list(shape))
            return packed_weight, bias, *conv_options

        self.dtype, self.pack_arguments = dtype, pack_arguments

    def __call__(
        self, inputs: Tensor, activation: str = "none", residual: Tensor | None = None
    ) -> Tensor:
        convolve, inputs = onednn._convolution_pointwise, inputs.to(self.dtype)
        arguments = self.pack_arguments(inputs.shape)
        if residual is None:
            return convolve.default(inputs, *arguments, activation, [], "")
        residual = residual.to(self.dtype)
        return convolve.binary(inputs, residual, *arguments, "add", 1, activation, [], "")


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return type(module) is not nn.Identity and super().is_leaf_module(module, name)


def _fuse_relus(backbone: nn.Module) -> nn.Module:
    """Fuse each ReLU, and a residual addition before it, into the preceding packed convolution."""
    if not any(type(layer) is nn.ReLU for layer in backbone.modules()):
        return backbone
    try:
        graph = _Tracer().trace(backbone)
    except Exception:
        return backbone
    modules = dict(backbone.named_modules())
    layers: dict[Any, Any] = {
        node: modules[node.target] for node in graph.nodes if node.op == "call_module"
    }
    for relu in [node for node, layer in layers.items() if type(layer) is nn.ReLU]:
        conv = relu_input = relu.args[0]
        residual = []
        if relu_input.target is operator.add and len(relu_input.users) == 1:
            conv, *residual = sorted(relu_input.args, reverse=True)
        is_packed = conv in layers and isinstance(layers[conv].forward, _PackedForward)
        if is_packed and len(conv.users) == 1 and len(conv.args) == 1:
            conv.args = (*conv.args, "relu", *residual)
            relu.replace_all_uses_with(conv)
            graph.erase_node(relu)
            if residual:
                graph.erase_node(relu_input)
    return fx.GraphModule(backbone, graph)
