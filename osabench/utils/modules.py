"""Copying torch modules."""

import copy
from collections.abc import Iterable

from torch import Tensor, nn


def copy_module[ModuleT: nn.Module](module: ModuleT, shared: Iterable[Tensor] = ()) -> ModuleT:
    """Copy all but the tensors in `shared`.

    deepcopy alone refuses a tensor that was computed from parameters, as weight_norm stores one.
    """
    attributes = (value for layer in module.modules() for value in vars(layer).values())
    memo = {id(x): x.detach().clone() for x in attributes if isinstance(x, Tensor) and x.grad_fn}
    return copy.deepcopy(module, memo | {id(tensor): tensor for tensor in shared})
