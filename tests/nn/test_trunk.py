import numpy as np
import pytest
import torch
from scipy.fft import dct

from osabench import Dims
from osabench.nn.trunk import (
    Fusion,
    KeyProjection,
    create_cosine_basis,
    flatten_to_tokens,
    unflatten_to_grid,
)

DIMS = Dims(key=64, value=16, context=8)


@pytest.fixture(autouse=True)
def seed_rng():
    torch.manual_seed(0)


def test_tokens_are_in_row_major_order():
    features = torch.tensor([[[[0, 1, 2], [3, 4, 5]], [[10, 11, 12], [13, 14, 15]]]])
    tokens = torch.tensor([[[0, 10], [1, 11], [2, 12], [3, 13], [4, 14], [5, 15]]])
    assert torch.equal(flatten_to_tokens(features), tokens)
    assert torch.equal(unflatten_to_grid(tokens, (2, 3)), features)


@pytest.mark.parametrize("length", [8, 16, 30])
def test_cosine_basis_is_scaled_orthonormal_dct(length):
    basis = create_cosine_basis(length)
    expected = np.sqrt(length) * dct(np.eye(length), norm="ortho")[:, :8]
    np.testing.assert_allclose(basis, expected, atol=1e-5)
    np.testing.assert_allclose(basis.T @ basis / length, np.eye(8), atol=1e-5)


@pytest.mark.parametrize("feature_scale", [0, 1, 1000])
def test_keys_have_unit_length(feature_scale):
    keys = KeyProjection(DIMS, 4)(feature_scale * torch.randn(2, DIMS.context, 4, 4))
    torch.testing.assert_close(keys.square().sum(2), torch.ones(2, 16))


def test_initial_positional_keys_are_orthonormal_on_8x8_grid():
    projection = KeyProjection(DIMS, 8)
    torch.nn.init.zeros_(projection.content.bias)
    [keys] = projection(torch.zeros(1, DIMS.context, 8, 8))
    torch.testing.assert_close(keys @ keys.T, torch.eye(64), atol=1e-5, rtol=0)


def test_key_depends_only_on_features_of_its_own_token():
    projection, features = KeyProjection(DIMS, 4), torch.randn(1, DIMS.context, 4, 4)
    perturbed = features.clone()
    perturbed[0, :, 1, 2] += 1
    is_changed = (projection(perturbed) != projection(features)).any(2)[0]
    assert is_changed.nonzero().flatten().tolist() == [1 * 4 + 2]


def test_fusion_uses_direction_but_not_scale_of_readout():
    fusion = Fusion(DIMS, 2)
    features, readout = torch.randn(1, DIMS.context, 2, 3), torch.randn(1, 6, DIMS.value)
    expected = fusion(features, readout)
    torch.testing.assert_close(fusion(features, 1e-3 * readout), expected, atol=1e-4, rtol=0)
    assert not torch.allclose(fusion(features, -readout)[0], expected[0], atol=0.01)


def test_mask_embedding_encodes_coarse_foreground_of_its_token():
    fusion = Fusion(DIMS, 3)
    features, readout = torch.randn(1, DIMS.context, 2, 3), torch.randn(1, 6, DIMS.value)
    _, coarse_logits, embedding = fusion(features, readout)
    # Token 5 is at row 1 and column 2, and covers 4 x 4 cells.
    foreground = coarse_logits.softmax(1)[0, 1:, 4:8, 8:12].flatten()
    expected = fusion.embed.weight.flatten(1) @ (2 * foreground - 1)
    torch.testing.assert_close(embedding[0, 5], expected)
