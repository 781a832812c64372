import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from osabench.training.muon import KernelBatch
from osabench.training.optimizer import MuonAdamW, create_optimizer
from support import tiny

KERNEL_SHAPES = st.sampled_from([(64, 16, 1, 1), (16, 64, 1, 1), (32, 32, 3, 3), (64, 1, 3, 3)])


def rotate_kernels(kernels, gradients):
    batch = KernelBatch(kernels)
    for buffer, gradient in zip(batch.gradients, gradients, strict=True):
        buffer.copy_(gradient)
    batch.rotate_kernels(torch.tensor(0.02))


def compute_angle(left, right):
    return math.acos(torch.cosine_similarity(left.double().flatten(), right.double().flatten(), 0))


@given(st.integers(0, 2**31), st.lists(KERNEL_SHAPES, min_size=1, max_size=5), st.booleans())
def test_each_kernel_of_a_batch_follows_its_negative_polar_factor(seed, shapes, channels_last):
    torch.manual_seed(seed)
    initials = [torch.randn(shape) * 10 ** torch.randn(()) for shape in shapes]
    gradients = [torch.randn(shape) * 10 ** (7 * torch.rand(()) - 4) for shape in shapes]
    for gradient in gradients:
        gradient[0] *= 4
    memory_format = torch.channels_last if channels_last else torch.contiguous_format
    kernels = [initial.clone(memory_format=memory_format) for initial in initials]
    rotate_kernels(kernels, gradients)
    for initial, kernel, gradient in zip(initials, kernels, gradients, strict=True):
        U, _, Vh = torch.linalg.svd(gradient.flatten(1).double(), full_matrices=False)
        assert compute_angle(initial - kernel, U @ Vh) < 0.3
        assert compute_angle(kernel, initial) == pytest.approx(0.02, rel=0.3)
        assert kernel.norm() == pytest.approx(initial.norm().item(), rel=1e-5)


@pytest.mark.parametrize("lr", [0.001, 0.004])
def test_muon_rotation_is_five_radians_per_unit_of_group_lr(lr):
    torch.manual_seed(0)
    initial = torch.randn(16, 64, 1, 1)
    kernel = nn.Parameter(initial.clone())
    kernel.grad = torch.randn_like(kernel)
    MuonAdamW([{"params": [kernel], "muon": True, "peak_lr": lr}]).step()
    assert compute_angle(kernel.detach(), initial) == pytest.approx(5 * lr, rel=0.3)


def test_muon_update_keeps_zero_kernel_at_zero():
    kernel = torch.zeros(4, 4, 1, 1)
    rotate_kernels([kernel], [torch.zeros_like(kernel)])
    assert not kernel.any()


def test_overflowed_step_changes_no_weight_or_momentum():
    layer = nn.Conv2d(4, 4, 1)
    groups = [{"params": [layer.weight], "muon": True}, {"params": [layer.bias], "muon": False}]
    optimizer, scaler = (
        MuonAdamW([group | {"peak_lr": 1e-3} for group in groups]),
        torch.GradScaler("cpu", init_scale=8),
    )

    def run_step(loss_factor):
        loss = loss_factor * layer(torch.randn(4, 3, 3)).square().sum()
        optimizer.minimize_loss(loss, scaler, clip_norm=3)
        return copy.deepcopy([layer.state_dict(), optimizer.state_dict()["state"]])

    expected = run_step(1)
    torch.testing.assert_close(run_step(math.inf), expected, atol=0, rtol=0)
    assert scaler.get_scale() == 4
    assert not torch.equal(run_step(1)[0]["weight"], expected[0]["weight"])


@pytest.mark.parametrize("optimizer_name", ["muon", "adamw"])
def test_muon_applies_only_to_scale_invariant_trunk_kernels(registry, optimizer_name):
    protocol = tiny.create_protocol({"train.optimizer": optimizer_name})
    network = registry.resolve_model("osa").create_network(protocol, 0, pretrained=False).train()
    groups = create_optimizer(network, protocol.train, 1).param_groups
    muon_kernels = {param for group in groups if group["muon"] for param in group["params"]}
    frames = torch.rand(2, 2, 64, 64)
    expected = network(frames).logits
    for kernel in muon_kernels:
        kernel.data *= 2
    torch.testing.assert_close(network(frames).logits, expected, atol=0.02, rtol=0)
    assert muon_kernels <= set(network.trunk.parameters())
    assert bool(muon_kernels) == (optimizer_name == "muon")
