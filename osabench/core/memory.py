"""What a plugin implements: a recurrent Memory, and optionally an Enhancer of its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

type State = Any
"""A tensor or a tuple of tensors, batch first, whose shapes do not change within a clip."""


@dataclass(frozen=True)
class Dims:
    """Channels per token: Ck, Cv and Cc."""

    key: int = 64
    value: int = 256
    context: int = 128


class Memory(nn.Module, ABC):
    """The only thing that carries information from one frame to the next.

    Each frame reads, then writes. Its N tokens run row by row over the grid, and `context`
    [B, N, Cc] holds their features before enhancement, for gates. All tensors are float32, and
    none may be changed in place. The constructor's keyword arguments are the model's options.

    The defaults suit a state that is one matrix S [B, Cv, Ck] and starts at zero.
    """

    legacy_options: ClassVar[dict[int, dict[str, Any]]] = {}
    """By benchmark version: the options that weights of that version or earlier need.

    Subclasses inherit them. Store each such option in an attribute of the same name, which is
    how it reaches a subclass whose constructor does not take it.
    """

    def __init__(self, dims: Dims) -> None:
        super().__init__()
        self.dims = dims

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        return torch.zeros(batch, self.dims.value, self.dims.key, device=device)

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        """Unit-length queries [B, N, Ck] -> values [B, N, Cv]."""
        return query @ state.mT

    @abstractmethod
    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        """The next state, from unit-length keys [B, N, Ck] and values [B, N, Cv]."""

    def matrix(self, state: State) -> Tensor | None:
        """What the spectrum table measures: [B, rows, columns] or [B, heads, rows, columns]."""
        shape = self.dims.value, self.dims.key
        return state if isinstance(state, Tensor) and state.shape[1:] == shape else None

    def loss(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> Tensor | None:
        """An extra scalar to minimise in training. It sees what `write` is about to see."""
        return None

    def compute_diagnostics(
        self, state: State, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        """Named scalars [B] for the report, such as mean gates. It sees what `write` will see."""
        return {}


class NullMemory(Memory):
    """Writes nothing and reads zeros, for running a trunk or an enhancer on its own."""

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        return state


class Enhancer(nn.Module):
    """Maps features [B, C, H, W] to key features and value features of the same shape.

    This base class changes nothing, and is the enhancer `none`.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return features, features


def get_legacy_options(memory_class: type[Memory], benchmark_version: int) -> dict[str, Any]:
    """Merge what `memory_class` and its bases declare for weights of `benchmark_version`."""
    options: dict[str, Any] = {}
    for base in reversed(memory_class.__mro__):
        for version, declared in sorted(vars(base).get("legacy_options", {}).items(), reverse=True):
            if benchmark_version <= version:
                options |= declared
    return options


def get_state_tensors(state: State) -> tuple[Tensor, ...]:
    return state if isinstance(state, tuple) else () if state is None else (state,)


def count_state_bytes(state: State) -> int:
    return sum(tensor.nbytes for tensor in get_state_tensors(state))


def map_state(function: Callable[[Tensor], Tensor], state: State) -> State:
    """Apply `function` to a tensor, or to each tensor of a tuple or named tuple."""
    if isinstance(state, Tensor):
        return function(state)
    return getattr(state, "_make", tuple)(map(function, state))


def clone_tensors(tensors: State) -> State:
    return map_state(torch.clone, tensors)
