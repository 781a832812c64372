"""Retrieval, as in XMem and Cutie."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from osabench import Dims, Memory, State


class Bank(Memory):
    """Softmax attention over the tokens of the first frame and the latest few.

    The state is keys [B, slots, N, Ck], values [B, slots, N, Cv] and an occupancy mask
    [B, slots, 1, 1]. Slot 0 stores the first frame, and the others are a FIFO queue.
    """

    def __init__(self, dims: Dims, recent: Annotated[int, Field(ge=1, le=64)] = 3) -> None:
        super().__init__(dims)
        self.slots = 1 + recent
        # Keys have unit length, so the usual 1/√Ck would make attention nearly uniform.
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(dims.key) / 2))

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> State:
        token_count = grid[0] * grid[1]
        shapes = [(token_count, self.dims.key), (token_count, self.dims.value), (1, 1)]
        return tuple(torch.zeros(batch, self.slots, *shape, device=device) for shape in shapes)

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        keys, values, occupancy = state
        # The penalty is finite, so that an empty bank reads zeros instead of NaN.
        penalty = (1e4 * (occupancy - 1)).expand(*keys.shape[:3], 1).flatten(1, 2).mT
        query = query * self.log_sharpness.exp()
        return scaled_dot_product_attention(
            query, keys.flatten(1, 2), values.flatten(1, 2), penalty, scale=1
        )

    def write(self, state: State, key: Tensor, value: Tensor, context: Tensor) -> State:
        has_first = state[2][:, :1]
        frame = (key[:, None], value[:, None], torch.ones_like(has_first))
        return tuple(
            torch.cat([old[:, :1] + (1 - has_first) * new, old[:, 2:], has_first * new], 1)
            for old, new in zip(state, frame, strict=True)
        )
