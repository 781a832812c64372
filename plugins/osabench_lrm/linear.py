"""Linear key-value association. S is [B, Cv, Ck]; a frame has N keys K and values V."""

from torch import Tensor, nn

from osabench import Dims, Memory


class Linear(Memory):
    """Unconstrained linear memory: S' = S + VᵀK / N."""

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        return state + value.mT @ key / key.shape[1]


class GatedLinear(Linear):
    """LiVOS's gated linear memory: S' = diag(a) S + VᵀK / N."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.gate = nn.Linear(dims.context, dims.value)

    def write(self, state: Tensor, key: Tensor, value: Tensor, context: Tensor) -> Tensor:
        a = self.gate(context).sigmoid().mean(1)
        return super().write(a[:, :, None] * state, key, value, context)

    def compute_diagnostics(
        self, state: Tensor, key: Tensor, value: Tensor, context: Tensor
    ) -> dict[str, Tensor]:
        return {"alpha": self.gate(context).sigmoid().mean((1, 2))}
