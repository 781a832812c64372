"""Predicates and assertions on tensors, for the contract checks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class CheckError(Exception):
    """A contract violation. The message tells the plugin author what to change."""


def are_tensors_close(
    expected: Sequence[Tensor], actual: Sequence[Tensor], tolerance: float = 1e-4
) -> bool:
    """Compare pairwise, with `tolerance` relative to each expected tensor's largest magnitude."""
    for pair in zip(expected, actual, strict=True):
        left, right = (tensor.double().nan_to_num() for tensor in pair)
        if left.shape != right.shape:
            return False
        if left.numel() and (left - right).abs().max() > tolerance * left.abs().max():
            return False
    return True


def are_tensors_finite(tensors: Sequence[Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors)


def is_float32(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == torch.float32


def require_gradients(module: nn.Module, outputs: list[Tensor], inputs: list[Tensor]) -> None:
    loss = torch.stack([(output * torch.rand_like(output)).sum() for output in outputs]).sum()
    if loss.requires_grad:
        loss.backward()
    grads = {name: param.grad for name, param in module.named_parameters() if param.requires_grad}
    all_grads = [*grads.values(), *(tensor.grad for tensor in inputs)]
    if not are_tensors_finite([grad for grad in all_grads if grad is not None]):
        raise CheckError(
            "Gradients are not finite. Typical causes are a root or norm at zero, and an SVD or "
            "eigendecomposition with repeated values: add an epsilon, or use an iterative method."
        )
    if unused_names := [name for name, grad in grads.items() if grad is None or not grad.any()]:
        raise CheckError(
            f"The gradient of {', '.join(unused_names)} is missing or zero. Use or remove each "
            "parameter, or look for detach(), no_grad or rounding between it and the output."
        )


def require_valid_state(state: object, method_name: str) -> None:
    for value in state if isinstance(state, tuple) else (state,):
        if isinstance(value, Tensor) and value.is_complex():
            raise CheckError(
                f"{method_name} returned a complex state, {format_value(state)}. Store it as "
                "float32 with torch.view_as_real, and restore it with torch.view_as_complex."
            )
        if not isinstance(value, Tensor) or (value.is_floating_point() and not is_float32(value)):
            raise CheckError(
                f"{method_name} returned {format_value(state)}. A state must be a float32 tensor, "
                "or a tuple of them."
            )


def format_value(value: object) -> str:
    """Format a tensor as its shape (and dtype, unless float32), and other objects by type."""
    if isinstance(value, Tensor):
        return f"{list(value.shape)}" + f" {value.dtype}" * (value.dtype != torch.float32)
    if isinstance(value, tuple):
        return f"({', '.join(map(format_value, value))})"
    return "None" if value is None else f"a {type(value).__name__}"
