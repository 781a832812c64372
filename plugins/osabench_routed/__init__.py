"""A memory of several views: delta-rule slots, among which each frame is routed by appearance.

The state is [B, M, Cs + Cd, Ck], with its M slots in order of last write. A slot's first Cs rows
are a delta-rule memory. The other Cd describe the last frame that it stored, at Ck tokens.
"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from osabench import Dims, Memory, Model, RecurrentModel, apply_delta_rule, hookimpl

GOLDEN_RATIO = (1 + 5**0.5) / 2
EMPTY_DESCRIPTOR = 3.0
"""In SDs of the context, so that no frame matches an empty slot."""
MIN_DISTANCE = 0.005
NEW_VIEW_DISTANCE = 0.25
SHARPNESS = 8


class Routed(Memory):
    """Delta-rule slots, one per view. A frame reads and writes the slot that it resembles."""

    projection: Tensor
    positions: Tensor

    def __init__(
        self, dims: Dims, slots: Annotated[int, Field(ge=1, le=8)] = 4, frame_gate: bool = True
    ) -> None:
        super().__init__(dims)
        self.slots, self.frame_gate = slots, frame_gate
        rows = max(dims.value // slots, 2)
        self.descriptor_rows = math.ceil(3 / 8 * rows)
        self.value_rows = rows - self.descriptor_rows
        # Fixed and random: a learned projection scored lower.
        projection = torch.randn(dims.context, self.descriptor_rows) / dims.context**0.5
        self.register_buffer("projection", projection)
        # Multiples of the golden ratio spread evenly over the rows and columns of any grid.
        self.register_buffer("positions", torch.arange(dims.key) * GOLDEN_RATIO % 1)
        self.prior = nn.Parameter(torch.cat([-0.5 * torch.arange(slots), torch.zeros(1)]))
        self.gates = nn.Linear(dims.context, 2)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def initial_state(self, batch: int, grid: tuple[int, int], device: torch.device) -> Tensor:
        S = torch.zeros(batch, self.slots, self.value_rows, self.dims.key, device=device)
        return F.pad(S, (0, 0, 0, self.descriptor_rows), value=EMPTY_DESCRIPTOR)

    def match_slots(self, state: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return the frame's descriptor D [B, Cd, Ck], and logits [B, M + 1] of slots and "new".

        A logit falls with the mean logarithm of the tokens' squared distances. Shadowed tokens
        are about equally far from every slot, so the visible ones decide.
        """
        D = (context[:, (self.positions * context.shape[1]).long()] @ self.projection).mT
        distances = (state[:, :, self.value_rows :] - D[:, None]).square().mean(2) + MIN_DISTANCE
        mismatch = (distances / NEW_VIEW_DISTANCE).log().mean(2)
        return D, self.prior - SHARPNESS * F.pad(mismatch, (0, 1))

    def compute_gates(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return β [B, N, 1], and g [B, 1, 1], the extent to which the frame is written at all."""
        beta_logit, frame_logit = self.gates(context).split(1, 2)
        g = (frame_logit.mean(1, keepdim=True) + 1).sigmoid()
        return beta_logit.sigmoid(), g if self.frame_gate else torch.ones_like(g)

    def read(self, state: Tensor, query: Tensor, context: Tensor) -> Tensor:
        p = self.match_slots(state, context)[1][:, :-1, None, None].softmax(1)
        S = (p * self.matrix(state)).sum(1)
        return F.pad(query @ S.mT, (0, self.dims.value - self.value_rows))

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        """Write to the matching slot and move it to the front. A new slot evicts the last."""
        (D, logits), (beta, g) = self.match_slots(state, context), self.compute_gates(context)
        p = logits[..., None, None].softmax(1)
        S = (p[:, :-1] * self.matrix(state)).sum(1)
        S = apply_delta_rule(S, key, value[..., : self.value_rows], torch.ones_like(g), beta)
        # A slot keeps its index if the match is ahead of it. Otherwise its predecessor moves back.
        others = torch.lerp(state[:, :-1], state[:, 1:], p.cumsum(1)[:, :-2])
        return torch.lerp(state, torch.cat([torch.cat([S, D], 1)[:, None], others], 1), g[:, None])

    def matrix(self, state: Tensor) -> Tensor:
        return state[:, :, : self.value_rows]

    def compute_diagnostics(
        self, state: Tensor, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        p, (beta, g) = self.match_slots(state, context)[1].softmax(1), self.compute_gates(context)
        return {"beta": beta.mean((1, 2)), "write": g.flatten(), "stay": p[:, 0], "new": p[:, -1]}


@hookimpl
def osabench_models() -> list[Model]:
    return [RecurrentModel("routed", memory=Routed)]
