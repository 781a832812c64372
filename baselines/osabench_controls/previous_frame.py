"""The shortest possible memory."""

from torch import Tensor

from osabench import Memory


class PreviousFrame(Memory):
    """The last frame alone: S' = VᵀK / N. A memory that does not beat it wastes its history."""

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        return value.mT @ key / key.shape[1]
