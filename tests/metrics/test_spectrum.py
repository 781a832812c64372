import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench.metrics import spectrum


@given(st.integers(0, 1000), st.integers(1, 12))
def test_orth_error_matches_its_definition(seed, column_count):
    S = np.random.default_rng(seed).normal(size=(12, column_count))
    gram = S.T @ S
    expected = np.linalg.norm(gram / (np.trace(gram) / column_count) - np.eye(column_count))
    assert spectrum(S).orth_error == pytest.approx(expected, abs=1e-9)


def test_statistics_match_known_singular_values():
    result = spectrum(np.diag([2, 2, 0.0, 0.0]))
    assert (result.collapsed, result.sv_mean, result.sv_var, result.sv_ratio) == (True, 1, 1, 0)
    assert result.effective_rank == pytest.approx(2)
    result = spectrum(np.diag([1, 8, 2.0]))
    assert (result.sv_min, result.sv_median, result.sv_max, result.sv_ratio) == (1, 2, 8, 1 / 8)
    assert spectrum(0.0005 * np.eye(3)).collapsed
    assert not spectrum(0.002 * np.eye(3)).collapsed


def test_zero_state_is_collapsed():
    result = spectrum(np.zeros((256, 64)))
    assert (result.collapsed, result.orth_error, result.effective_rank) == (True, 8, 0)
