"""SAM 2's memory bank (Ravi et al., 2024)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from osabench import Dims, State
from osabench_controls.bank import Bank


class Sam2Bank(Bank):
    """SAM 2's bank: the first and the latest 6 frames, with each slot's age added to its keys."""

    def __init__(self, dims: Dims, recent: Annotated[int, Field(ge=1, le=64)] = 6) -> None:
        super().__init__(dims, recent)
        self.age = nn.Parameter(torch.zeros(self.slots, dims.key))

    def read(self, state: State, query: Tensor, context: Tensor) -> Tensor:
        keys, values, occupancy = state
        return super().read((keys + self.age[:, None], values, occupancy), query, context)
