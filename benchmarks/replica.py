"""A plugin with `gdkvm-replica`, which differs from `gdkvm` only in its initial weights.

A verdict between the two must not be `better` or `worse`.
"""

import torch

from osabench import RecurrentModel, hookimpl
from osabench_gdkvm import KPFF, GatedDelta


class ReplicaMemory(GatedDelta):
    def __init__(self, dims):
        torch.rand(1)
        super().__init__(dims)


class ReplicaEnhancer(KPFF):
    def __init__(self, channels):
        torch.rand(1)
        super().__init__(channels)


@hookimpl
def osabench_models():
    return [RecurrentModel("gdkvm-replica", memory=ReplicaMemory, enhancer="kpff-replica")]


@hookimpl
def osabench_enhancers():
    return {"kpff-replica": ReplicaEnhancer}
