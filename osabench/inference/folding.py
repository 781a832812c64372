"""Folding of each batch norm into the preceding convolution, for inference."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from osabench.utils.modules import copy_module


def fold_batch_norms[ModuleT: nn.Module](module: ModuleT, example: Tensor) -> ModuleT:
    """Return an eval-mode copy of `module` with batch norms folded into their convolutions.

    Forward hooks identify the pairs on `example`, for any backbone or plugin. If folding changes
    the first output, as when a convolution has a second consumer, return `module` itself.
    """
    folded = copy_module(module.eval())
    conv_outputs: list[tuple[Tensor, str]] = []
    conv_by_norm: dict[str, str] = {}
    layer_names = {layer: name for name, layer in folded.named_modules()}

    def record_layer(layer: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> None:
        # A weight that is no parameter is recomputed by a hook, as with weight_norm.
        if type(layer) is nn.Conv2d and isinstance(layer.weight, nn.Parameter):
            conv_outputs.append((output, layer_names[layer]))
        elif type(layer) is nn.BatchNorm2d and layer.track_running_stats:
            for conv_output, conv_name in conv_outputs:
                if conv_output is inputs[0]:
                    conv_by_norm[layer_names[layer]] = conv_name

    hooks = [layer.register_forward_hook(record_layer) for layer in layer_names]
    with torch.no_grad():
        expected = folded(example)[0]
        for hook in hooks:
            hook.remove()
        for norm_name, conv_name in conv_by_norm.items():
            layers: list[Any] = [folded.get_submodule(name) for name in (conv_name, norm_name)]
            folded.set_submodule(conv_name, fuse_conv_bn_eval(*layers))
            folded.set_submodule(norm_name, nn.Identity())
        max_error = (folded(example)[0] - expected).abs().max()
    return folded if max_error <= 1e-2 * expected.abs().max() else module
