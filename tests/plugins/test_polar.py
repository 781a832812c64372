import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from osabench import polar
from osabench_osa.quintics import TAYLOR, compute_quintics


def create_matrix(condition_number, row_count, column_count):
    U, V = (torch.linalg.qr(torch.randn(n, column_count)).Q for n in (row_count, column_count))
    return (U * torch.logspace(0, -1, column_count, base=condition_number)) @ V.T


@given(
    st.integers(0, 1000),
    st.floats(1, 50),
    st.floats(-3, 3),
    st.sampled_from([(256, 64), (13, 7), (8, 8)]),
)
def test_polar_matches_the_svd(seed, condition_number, log_scale, shape):
    torch.manual_seed(seed)
    S = create_matrix(condition_number, *shape)[None] * 10**log_scale
    U, _, Vh = torch.linalg.svd(S.double(), full_matrices=False)
    assert torch.dist(polar(S, compute_quintics("minimax", 6)).double(), U @ Vh) < 1e-3


@pytest.mark.parametrize(
    ("name", "quintic"), [("muon", (3.4445, -4.775, 2.0315)), ("taylor", (1.875, -1.25, 0.375))]
)
def test_polar_matches_the_direct_newton_schulz_iteration(name, quintic):
    torch.manual_seed(0)
    S, (a, b, c) = create_matrix(10, 13, 7).double(), quintic
    X = S / torch.linalg.matrix_norm(S.T @ S).sqrt()
    for _ in range(3):
        X = a * X + b * X @ (X.T @ X) + c * X @ (X.T @ X) @ (X.T @ X)
    torch.testing.assert_close(polar(S[None], compute_quintics(name, 3))[0], X)


def test_last_minimax_step_is_the_taylor_quintic():
    assert compute_quintics("minimax", 6)[-1] == TAYLOR
