"""APFE and KPFF against references that use no convolution, pooling or normalization layer."""

from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from osabench_gdkvm import KPFF
from osabench_osa import APFE
from osabench_osa.apfe import decompose_contrast

CHANNEL_COUNT = 4
GRIDS = [(9, 8), (2, 3)]


def create_enhancer(enhancer_class):
    """Randomize all parameters and statistics, so that no BatchNorm is the identity."""
    enhancer = enhancer_class(CHANNEL_COUNT).double()
    for name, tensor in enhancer.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.3)
    return enhancer


def convolve(X, layer, size):
    """Apply a zero-padded `size` x `size` convolution as a sum over kernel offsets."""
    assert layer.weight.shape[2:] == (size, size)
    height, width = X.shape[2:]
    padded = torch.nn.functional.pad(X, [size // 2] * 4)
    Y = sum(
        torch.einsum(
            "oc,bchw->bohw", layer.weight[..., y, x], padded[..., y : y + height, x : x + width]
        )
        for y, x in product(range(size), repeat=2)
    )
    return Y if layer.bias is None else Y + layer.bias[:, None, None]


def compute_local_mean(X):
    """Average each 7 x 7 window over its pixels inside the image."""
    M = torch.zeros_like(X)
    for y, x in product(*map(range, X.shape[2:])):
        M[..., y, x] = X[..., max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].mean((2, 3))
    return M


def apply_branch(X, branch):
    convolution, norm, _ = branch
    Y = convolve(X, convolution, 3).movedim(1, -1)
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        mean, variance = Y.mean((0, 1, 2)), Y.var((0, 1, 2), correction=0)
    return ((Y - mean) / (variance + 1e-5).sqrt() * norm.weight + norm.bias).relu().movedim(-1, 1)


def compute_apfe_reference(X, fusion):
    M = compute_local_mean(X)
    H_positive = apply_branch((X - M).relu(), fusion.positive)
    H_negative = apply_branch((M - X).relu(), fusion.negative)
    lam = convolve(torch.cat([H_positive, H_negative], 1), fusion.gate, 1).sigmoid()
    assert lam.shape == X.shape
    return lam * H_positive + (1 - lam) * H_negative


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("is_training", [True, False])
def test_apfe_values_and_gradients_match_the_reference(assert_matches_reference, is_training, grid):
    apfe = create_enhancer(APFE).train(is_training)
    X = torch.randn(2, CHANNEL_COUNT, *grid, dtype=torch.float64, requires_grad=True)
    expected = [compute_apfe_reference(X, fusion) for fusion in (apfe.keys, apfe.values)]
    assert_matches_reference(apfe(X), expected, [X, *apfe.parameters()])


def test_apfe_shares_no_parameters_between_branches():
    C = CHANNEL_COUNT
    branch_size, gate_size = 9 * C * C + 2 * C, 2 * C * C + C
    parameter_count = sum(parameter.numel() for parameter in APFE(C).parameters())
    assert parameter_count == 4 * branch_size + 2 * gate_size


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(1, 9))
def test_contrast_decomposition_is_lossless(seed, height, width):
    torch.manual_seed(seed)
    X = torch.randn(2, 3, height, width)
    positive, negative, M = decompose_contrast(X)
    torch.testing.assert_close(positive - negative + M, X)
    torch.testing.assert_close(M, compute_local_mean(X))
    assert min(positive.min(), negative.min()) >= 0
    assert not (positive * negative).any()


@pytest.mark.parametrize("grid", GRIDS)
def test_kpff_values_and_gradients_match_the_reference(assert_matches_reference, grid):
    kpff = create_enhancer(KPFF)
    X = torch.randn(2, CHANNEL_COUNT, *grid, dtype=torch.float64, requires_grad=True)
    local = convolve(X, kpff.local, 3)
    F = local + local.flatten(2).mean(2)[..., None, None]
    P = convolve(convolve(X, kpff.pixel[0], 1).relu(), kpff.pixel[-1], 3)
    g = convolve(F, kpff.gate, 1).sigmoid()
    assert g.shape == (2, 1, *grid)
    assert_matches_reference(kpff(X), [g * F + (1 - g) * P, X], [X, *kpff.parameters()])
