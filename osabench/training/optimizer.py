"""Muon for the trunk's normalised kernels, and AdamW for every other parameter."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from osabench.core.protocol import TrainSettings
from osabench.nn.network import Network
from osabench.training.muon import KernelBatch

SCALE_INVARIANT_PREFIXES = ("trunk.encoder.", "trunk.fusion.mix.", "trunk.decoder.stride")
"""Modules in which a norm layer follows each convolution, making its kernel scale-invariant."""
RADIANS_PER_LR = 5
MOMENTUM = 0.9


def create_optimizer(
    network: Network, settings: TrainSettings, plugin_lr_scale: float
) -> "MuonAdamW":
    groups = defaultdict[tuple[float, float, bool], list[Tensor]](list)
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        if name.startswith("trunk.encoder.backbone."):
            lr_scale = settings.encoder_lr_scale
        else:
            lr_scale = 1 if name.startswith("trunk.") else plugin_lr_scale
        is_decayed = parameter.ndim > 1 and not getattr(parameter, "_no_weight_decay", False)
        is_scale_invariant = parameter.ndim == 4 and name.startswith(SCALE_INVARIANT_PREFIXES)
        use_muon = settings.optimizer == "muon" and is_scale_invariant
        group = groups[settings.lr * lr_scale, settings.weight_decay * is_decayed, use_muon]
        group.append(view_as_real_parameter(parameter))
    return MuonAdamW(
        [
            {"params": parameters, "peak_lr": lr, "weight_decay": decay, "muon": use_muon}
            for (lr, decay, use_muon), parameters in groups.items()
        ],
    )


def view_as_real_parameter(parameter: Tensor) -> Tensor:
    """Fused optimisers reject complex parameters, so a real view takes over their gradients."""
    if not parameter.is_complex():
        return parameter
    view = torch.view_as_real(parameter.detach())

    def move_gradient(source: Tensor) -> None:
        assert source.grad is not None
        view.grad, source.grad = torch.view_as_real(source.grad.resolve_conj()), None

    parameter.register_post_accumulate_grad_hook(move_gradient)
    return view


class MuonAdamW(torch.optim.AdamW):
    """Muon and AdamW in one optimiser, so that GradScaler checks all gradients together.

    torch.optim.Muon rejects 4-D kernels and computes in bfloat16, which many CPUs only emulate.
    A group has `peak_lr` and, for Muon, `muon`. Its `lr` is a tensor, which a CUDA graph can read.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        for group in groups:
            group["lr"] = torch.tensor(float(group["peak_lr"]), device=group["params"][0].device)
        super().__init__(groups, fused=True, capturable=groups[0]["lr"].is_cuda)
        self._muon_indices = [index for index, group in enumerate(groups) if group["muon"]]
        self.kernels = [
            kernel for index in self._muon_indices for kernel in groups[index]["params"]
        ]
        self._batch = KernelBatch([k.detach() for k in self.kernels]) if self.kernels else None
        for kernel in self.kernels:
            # These are AdamW's keys, so that AdamW can load the state.
            self.state[kernel].update(step=kernel.new_zeros(()), exp_avg=torch.zeros_like(kernel))

    def set_lr_factor(self, factor: float) -> None:
        for group in self.param_groups:
            group["lr"].fill_(factor * group["peak_lr"])

    def list_parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def minimize_loss(self, loss: Tensor, scaler: torch.GradScaler, clip_norm: float) -> None:
        """Take one step on the clipped gradient of `loss`."""
        scaler.scale(loss).backward()
        scaler.unscale_(self)
        torch.nn.utils.clip_grad_norm_(self.list_parameters(), clip_norm, foreach=True)
        scaler.step(self)
        scaler.update()
        self.zero_grad()

    @torch.no_grad()
    def step(self, closure: None = None) -> Any:  # type: ignore[override]
        if self._batch:
            self._apply_nesterov_momentum(self._batch)
            groups = [self.param_groups[index] for index in self._muon_indices]
            rates = torch.stack([group["lr"] for group in groups for _ in group["params"]])
            self._batch.rotate_kernels(RADIANS_PER_LR * rates)
        return super().step()

    def _apply_nesterov_momentum(self, batch: KernelBatch) -> None:
        """Move the gradients to `batch`, with momentum. AdamW skips a kernel that has none."""
        gradients = [torch.zeros_like(k) if k.grad is None else k.grad for k in self.kernels]
        torch._foreach_copy_(batch.gradients, gradients)
        for kernel in self.kernels:
            kernel.grad = None
        momenta = [self.state[kernel]["exp_avg"] for kernel in self.kernels]
        # GradScaler sets found_inf on the device. Zero factors skip the step without a host read.
        if (found_inf := getattr(self, "found_inf", None)) is None:
            torch._foreach_lerp_(momenta, batch.gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(batch.gradients, momenta, MOMENTUM)
        else:
            batch.flat_gradients.nan_to_num_(0, 0, 0)
            weight = (1 - MOMENTUM) * (1 - found_inf)
            torch._foreach_lerp_(momenta, batch.gradients, [weight] * len(momenta))
            torch._foreach_lerp_(batch.gradients, momenta, MOMENTUM)
            batch.flat_gradients.mul_(1 - found_inf)
