"""Each memory against a loop over tokens. A reference writes one frame of one sample."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from osabench import Dims
from osabench_controls.bank import Bank
from osabench_gdkvm import GatedDelta, delta_rule
from osabench_lrm import GatedLinear, Linear
from osabench_osa import OrthogonalizedState, OrthonormalStart

seeds, sizes = st.integers(0, 1000), st.integers(1, 9)
CPU = torch.device("cpu")
DIMS = Dims(key=5, value=7, context=3)
BATCH_SIZE = 2


def create_frame(token_count=6, dims=DIMS, dtype=torch.float64):
    key, value, context = (
        torch.randn(BATCH_SIZE, token_count, channel_count, dtype=dtype)
        for channel_count in (dims.key, dims.value, dims.context)
    )
    return [tensor.requires_grad_() for tensor in (normalize(key, dim=-1), value, context)]


def compute_gate(layer, context):
    return (layer.weight @ context + layer.bias).sigmoid()


def compute_alpha(memory, C):
    return 0.05 + 0.95 * compute_gate(memory.alpha, sum(C) / len(C))


def write_linear(memory, S, K, V, C):
    return S + sum(v.outer(k) for k, v in zip(K, V, strict=True)) / len(K)


def write_gated_linear(memory, S, K, V, C):
    a = sum(compute_gate(memory.gate, c) for c in C) / len(C)
    return write_linear(memory, a.diag() @ S, K, V, C)


def write_delta(memory, S, K, V, C):
    S = compute_alpha(memory, C) * S
    for k, v, c in zip(K, V, C, strict=True):
        beta = compute_gate(memory.beta, c)
        S = S @ (torch.eye(len(k)) - beta * k.outer(k)) + beta * v.outer(k)
    return S


def write_summed_delta(memory, S, K, V, C):
    S, G, VBK = compute_alpha(memory, C) * S, 0, 0
    for k, v, c in zip(K, V, C, strict=True):
        beta = compute_gate(memory.beta, c)
        G, VBK = G + beta * k.outer(k), VBK + beta * v.outer(k)
    return S + (VBK - S @ G) / max(1, G.square().sum().sqrt())


def write_osu(memory, S, K, V, C, gamma=1):
    # The SVD's gradient requires distinct singular values, which Ck or more random tokens give.
    U, _, Vh = torch.linalg.svd(write_delta(memory, S, K, V, C), full_matrices=False)
    return gamma * U @ Vh


MATRIX_MEMORIES = {
    "baseline": (Linear, write_linear, 1e-9),
    "livos": (GatedLinear, write_gated_linear, 1e-9),
    "gdkvm": (GatedDelta, write_delta, 1e-9),
    "gdkvm:rule=summed": (partial(GatedDelta, rule="summed"), write_summed_delta, 1e-9),
    "delta": (OrthonormalStart, write_delta, 1e-9),
    "osa": (OrthogonalizedState, write_osu, 1e-4),
    "osa:gamma=2:ns_steps=9": (
        partial(OrthogonalizedState, gamma=2, ns_steps=9),
        partial(write_osu, gamma=2),
        1e-9,
    ),
}


@pytest.mark.parametrize("token_count", [6, 17])
@pytest.mark.parametrize("name", MATRIX_MEMORIES)
def test_reads_state_and_gradients_match_the_token_loop(
    assert_matches_reference, name, token_count
):
    create_memory, write_reference, tolerance = MATRIX_MEMORIES[name]
    memory = create_memory(DIMS).double()
    frames, query = [create_frame(token_count) for _ in range(3)], create_frame()[0]
    state = memory.initial_state(BATCH_SIZE, (1, token_count), CPU).double()
    S0 = getattr(memory, "S0", torch.zeros(DIMS.value, DIMS.key, dtype=torch.float64))
    expected_states, reads, expected_reads = [S0] * BATCH_SIZE, [], []
    for frame in frames:
        state = memory.write(state, *frame)
        reads.append(memory.read(state, query, None))
        samples = zip(expected_states, *frame, strict=True)
        expected_states = [write_reference(memory, *sample) for sample in samples]
        expected_reads.append(torch.einsum("bvk,bnk->bnv", torch.stack(expected_states), query))
    # Linear ignores the context.
    inputs = [tensor for frame in frames for tensor in (frame[:2] if name == "baseline" else frame)]
    assert_matches_reference(
        [state, *reads],
        [torch.stack(expected_states), *expected_reads],
        [query, *inputs, *memory.parameters()],
        tolerance,
    )


@pytest.mark.parametrize(
    ("frame_count", "retained_indices"), [(1, [0]), (2, [0, 1]), (3, [0, 1, 2]), (6, [0, 4, 5])]
)
def test_bank_read_and_gradients_match_attention_over_the_first_and_latest_frames(
    assert_matches_reference, frame_count, retained_indices
):
    bank, query = Bank(DIMS, recent=2).double(), create_frame()[0]
    frames = [create_frame() for _ in range(frame_count)]
    state = tuple(tensor.double() for tensor in bank.initial_state(BATCH_SIZE, (2, 3), CPU))
    assert not bank.read(state, query, None).any()
    for frame in frames:
        state = bank.write(state, *frame)
    keys, values, _ = zip(*(frames[index] for index in retained_indices), strict=True)
    numerator, denominator = 0, 0
    for k, v in zip(torch.cat(keys, 1).split(1, 1), torch.cat(values, 1).split(1, 1), strict=True):
        weight = (bank.log_sharpness.exp() * (query * k).sum(-1, keepdim=True)).exp()
        numerator, denominator = numerator + weight * v, denominator + weight
    inputs = [query, *keys, *values, bank.log_sharpness]
    assert_matches_reference([bank.read(state, query, None)], [numerator / denominator], inputs)


def test_alpha_is_initially_0_9_for_a_zero_context():
    key, value, context = map(torch.zeros_like, create_frame(dtype=torch.float32))
    state = torch.randn(BATCH_SIZE, DIMS.value, DIMS.key)
    torch.testing.assert_close(GatedDelta(DIMS).write(state, key, value, context), 0.9 * state)


@given(seeds, sizes, sizes, st.floats(0, 1), st.floats(0, 1))
def test_summed_rule_matches_the_paper_for_one_token(seed, Cv, Ck, alpha, beta):
    torch.manual_seed(seed)
    S, k, v = torch.randn(Cv, Ck), normalize(torch.randn(Ck), dim=0), torch.randn(Cv)
    expected = alpha * S @ (torch.eye(Ck) - beta * k.outer(k)) + beta * v.outer(k)
    gates = torch.tensor([[[alpha]]]), torch.tensor([[[beta]]])
    state = delta_rule(S[None], k[None, None], v[None, None], *gates)
    torch.testing.assert_close(state[0], expected)


@given(seeds, st.integers(1, 300), st.booleans())
def test_summed_rule_with_zero_values_does_not_increase_the_spectral_norm(seed, N, is_correlated):
    torch.manual_seed(seed)
    S, K = torch.randn(2, 7, 5), normalize(torch.randn(2, N, 5) + 100 * is_correlated, dim=-1)
    state = delta_rule(S, K, torch.zeros(2, N, 7), torch.ones(2, 1, 1), torch.rand(2, N, 1))
    assert (torch.linalg.matrix_norm(state, 2) <= torch.linalg.matrix_norm(S, 2) + 1e-5).all()


def test_orthonormal_start_has_orthonormal_columns():
    S = OrthonormalStart(DIMS).initial_state(1, (2, 3), CPU)[0]
    torch.testing.assert_close(S.T @ S, torch.eye(DIMS.key))


@torch.no_grad()
def test_osu_singular_values_equal_gamma_in_float32():
    torch.manual_seed(0)
    memory = OrthogonalizedState(Dims(), gamma=2)
    state = memory.initial_state(BATCH_SIZE, (3, 3), CPU)
    expected = torch.full((BATCH_SIZE, 64), 2.0)
    for _ in range(20):
        state = memory.write(state, *create_frame(9, Dims(), torch.float32))
        torch.testing.assert_close(torch.linalg.svdvals(state), expected, atol=1e-3, rtol=0)
