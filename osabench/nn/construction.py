"""Constructing a network, with separate random numbers for each of its components."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from osabench.core.memory import Dims, Enhancer, Memory
from osabench.core.protocol import Protocol
from osabench.nn.network import Network
from osabench.nn.trunk import Trunk
from osabench.utils.hashing import derive_seed


def get_dims(protocol: Protocol) -> Dims:
    return Dims(protocol.network.key, protocol.network.value, protocol.network.context)


def create_network(
    create_memory: Callable[[Dims], Memory],
    enhancer_class: type[Enhancer],
    protocol: Protocol,
    seed: int,
    *,
    pretrained: bool,
    dims: Dims | None = None,
) -> Network:
    """With other `dims` than the protocol's, each layer of unchanged shape keeps its weights."""
    # Imported lazily: timm takes seconds to import, and `models` and `check` do not need it.
    from osabench.nn.backbone import create_backbone

    dims = dims or get_dims(protocol)
    with fork_seeded_rng("trunk", seed):
        backbone, channels = create_backbone(
            protocol.network, protocol.data.size, pretrained=pretrained
        )
        trunk = Trunk(backbone, channels, get_dims(protocol), protocol)
        if dims != get_dims(protocol):
            weights, trunk = trunk.state_dict(), Trunk(backbone, channels, dims, protocol)
            resized = trunk.state_dict()
            trunk.load_state_dict(
                resized | {k: w for k, w in weights.items() if w.shape == resized[k].shape}
            )
    with fork_seeded_rng("enhancer", seed):
        enhancer = enhancer_class(dims.context)
    with fork_seeded_rng("memory", seed):
        return Network(trunk, enhancer, create_memory(dims))


@contextmanager
def fork_seeded_rng(component: str, seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(component, seed))
        yield
