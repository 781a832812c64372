"""`routed` against a move-to-front list of delta-rule matrices."""

import pytest
import torch
from torch.nn.functional import normalize

import osabench
from osabench import Dims

GRID = (3, 4)
TOKEN_COUNT = 12
CPU = torch.device("cpu")


def run_reference(memory, frames, Q, query_context):
    """Take the expectation, over every choice of slot, of the list that results from it."""

    def describe_frame(C):
        return torch.stack([C[int(x * len(C))] @ memory.projection for x in memory.positions], 1)

    def compute_weights(D):
        ratios = [(((D - stored) ** 2).mean(0) + 0.005) / 0.25 for _, stored in slots]
        likelihoods = [ratio.prod() ** (-8 / len(ratio)) for ratio in ratios]
        return memory.prior.exp() * torch.stack([*likelihoods, torch.ones(()).double()])

    empty = torch.zeros(memory.value_rows, Q.shape[1]).double()
    slots = [(empty, empty.new_full((memory.descriptor_rows, Q.shape[1]), 3))] * memory.slots
    for K, V, C in frames:
        D, g = describe_frame(C), (memory.gates(C.mean(0))[1] + 1).sigmoid()
        weights, outcomes = compute_weights(D), [(1 - g, slots)]
        for index, (S, _) in enumerate([*slots, (empty, None)]):
            for k, v, c in zip(K, V, C, strict=True):
                S = S + memory.gates(c)[0].sigmoid() * (v[: len(S)] - S @ k).outer(k)
            moved = [(S, D), *slots[:index], *slots[index + 1 :]]
            outcomes.append((g * weights[index] / weights.sum(), moved))
        slots = [
            [sum(p * outcome[index][part] for p, outcome in outcomes) for part in (0, 1)]
            for index in range(memory.slots)
        ]
    weights = compute_weights(describe_frame(query_context))[:-1]
    return sum(w * Q @ S.T for w, (S, _) in zip(weights / weights.sum(), slots, strict=True))


@pytest.mark.parametrize("slots", [1, 2, 3])
def test_read_and_gradients_match_the_reference(assert_matches_reference, registry, slots):
    dims = Dims(key=5, value=16, context=3)
    memory = registry.resolve_model(f"routed:slots={slots}").create_memory(dims).double()
    with torch.no_grad():
        for parameter in memory.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    K, V, C = inputs = [
        torch.randn(5, 2, TOKEN_COUNT, size, dtype=torch.float64, requires_grad=True)
        for size in (dims.key, dims.value, dims.context)
    ]
    # At this scale, distances are near the threshold, so that every choice has some weight.
    K, C = normalize(K, dim=-1), 0.4 * C
    state = memory.initial_state(2, GRID, CPU).double()
    for frame in zip(K[:-1], V[:-1], C[:-1], strict=True):
        state = memory.write(state, *frame)
    expected = [
        run_reference(memory, zip(K[:-1, i], V[:-1, i], C[:-1, i], strict=True), K[-1, i], C[-1, i])
        for i in range(2)
    ]
    readout = memory.read(state, K[-1], C[-1])[..., : memory.value_rows]
    assert_matches_reference([readout], [torch.stack(expected)], [*inputs, *memory.parameters()])


@torch.no_grad()
def test_half_occluded_frame_reads_its_own_view():
    torch.manual_seed(0)
    memory = osabench.create_memory("routed")
    memory.gates.bias.fill_(20)
    key = torch.eye(TOKEN_COUNT, 64)[None]
    views = [[torch.randn(1, TOKEN_COUNT, size) for size in (256, 128)] for _ in range(2)]
    state = memory.initial_state(1, GRID, CPU)
    for value, context in [views[0]] * 3 + [views[1]] * 3:
        state = memory.write(state, key, value, context)
    for value, context in views:
        context[:, ::2] = 0
        readout, rows = memory.read(state, key, context), slice(memory.value_rows)
        torch.testing.assert_close(readout[..., rows], value[..., rows], atol=0.01, rtol=0)


@pytest.mark.parametrize("slots", range(1, 9))
def test_state_is_no_larger_than_that_of_osa(slots):
    states = [
        osabench.create_memory(spec).initial_state(1, (16, 16), CPU)
        for spec in (f"routed:slots={slots}", "osa")
    ]
    assert states[0].nbytes <= states[1].nbytes
