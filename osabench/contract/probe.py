"""A test fixture that runs a memory on synthetic frames, for the contract checks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from osabench.core.memory import Dims, Enhancer, Memory, State, clone_tensors, get_state_tensors

DEFAULT_GRID = (4, 4)


class Frame(NamedTuple):
    key: Tensor
    value: Tensor
    context: Tensor


class ClipResult(NamedTuple):
    readouts: list[Tensor]
    losses: list[Tensor]
    state: State

    @property
    def outputs(self) -> list[Tensor]:
        return [*self.readouts, *get_state_tensors(self.state)]


class Probe:
    def __init__(
        self,
        create_memory: Callable[[Dims], Memory],
        enhancer_class: type[Enhancer],
        dims: Dims,
        seed: int = 0,
    ) -> None:
        torch.default_generator.manual_seed(seed)
        self._create_memory = create_memory
        self.dims = dims
        self.memory = create_memory(dims).eval()
        self.enhancer = enhancer_class(dims.context).eval()

    def draw_frames(
        self, count: int, batch_size: int = 2, grid: tuple[int, int] = DEFAULT_GRID, seed: int = 0
    ) -> list[Frame]:
        generator = torch.Generator().manual_seed(seed)
        keys, values, contexts = (
            torch.randn(count, batch_size, grid[0] * grid[1], channels, generator=generator)
            for channels in (self.dims.key, self.dims.value, self.dims.context)
        )
        frames = map(Frame, normalize(keys, dim=-1), values, contexts)
        return [clone_tensors(frame) for frame in frames]

    def create_state(self, batch_size: int = 2, grid: tuple[int, int] = DEFAULT_GRID) -> State:
        return self.memory.initial_state(batch_size, grid, torch.device("cpu"))

    def run_clip(self, clip: Sequence[Frame], state: State = None, seed: int = 0) -> ClipResult:
        """Clone the inputs and seed the RNG, so that mutation or noise fails only its own check."""
        torch.default_generator.manual_seed(seed)
        state = clone_tensors(self.create_state(len(clip[0].key)) if state is None else state)
        readouts, losses = [], []
        for frame in clip:
            key, value, context = clone_tensors(frame)
            readouts.append(self.memory.read(state, key, context))
            if self.memory.training:
                losses.append(self.memory.loss(state, key, value, context))
            state = self.memory.write(state, key, value, context)
        return ClipResult(readouts, [loss for loss in losses if loss is not None], state)

    def create_reloaded_copy(self) -> "Probe":
        """Construct a probe with another seed, and load this probe's state dicts into it."""
        copy = Probe(self._create_memory, type(self.enhancer), self.dims, seed=1)
        for source, target in ((self.memory, copy.memory), (self.enhancer, copy.enhancer)):
            weights = {name: tensor.clone() for name, tensor in source.state_dict().items()}
            target.load_state_dict(weights)
        return copy


def perturb_parameters(module: nn.Module) -> None:
    """Add noise (std 0.01) to the parameters of `module`, so that no gate is exactly zero."""
    for parameter in module.parameters():
        if parameter.requires_grad:
            parameter.add_(0.01 * torch.randn_like(parameter))
