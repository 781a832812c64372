"""SiLU with its derivative, for gradients in closed form."""

from torch import Tensor


def differentiate_silu(z: Tensor) -> tuple[Tensor, Tensor]:
    """Return SiLU(z) = z σ(z), and its derivative."""
    sigmoid = z.sigmoid()
    silu = z * sigmoid
    return silu, sigmoid + silu * (1 - sigmoid)
