"""Memories with richer states against plain references. A reference runs one sample."""

import pytest
import torch
from torch.nn.functional import conv2d, normalize, silu, softplus

import osabench
from osabench import Dims

DIMS = Dims(key=5, value=8, context=3)
BATCH_SIZE = 2


def compute_gate(layer, context):
    return layer(context).sigmoid()


def compute_alpha(memory, C):
    return 0.05 + 0.95 * compute_gate(memory.alpha, sum(C) / len(C))


def run_mamba2(memory, frames, Q, grid):
    heads = []
    for head, rows in enumerate(torch.arange(DIMS.value).chunk(4)):
        S = 0
        for K, V, C in frames:
            deltas = [softplus(memory.delta(c))[head] for c in C]
            S = S * (-memory.A[head].exp() * sum(deltas) / len(K)).exp()
            for k, v, delta in zip(K, V, deltas, strict=True):
                S = S + delta * v[rows].outer(k) / len(K)
        heads.append(Q @ S.T)
    return torch.cat(heads, 1)


def run_delta_rule(memory, frames, Q, grid):
    S = torch.zeros(DIMS.value, DIMS.key)
    for K, V, C in frames:
        S = S @ compute_alpha(memory, C).expand(DIMS.key).diag()
        for k, v, c in zip(K, V, C, strict=True):
            S = S + compute_gate(memory.beta, c) * (v - S @ k).outer(k)
    return Q @ S.T


def run_mesa(memory, frames, Q, grid):
    """Weighted ridge regression, as a least-squares problem with a row per token and per λ."""
    inputs, targets = [], []
    for K, V, C in frames:
        decay = compute_alpha(memory, C).sqrt()
        inputs, targets = [decay * k for k in inputs], [decay * v for v in targets]
        for k, v, c in zip(K, V, C, strict=True):
            inputs.append(compute_gate(memory.beta, c).sqrt() * k)
            targets.append(compute_gate(memory.beta, c).sqrt() * v)
    inputs += (1e-3 + memory.log_lambda.exp()).sqrt().diag()
    targets += torch.zeros(DIMS.key, DIMS.value)
    return Q @ torch.stack(inputs).pinverse() @ torch.stack(targets)


def run_titans(memory, frames, Q, grid):
    def f(x):
        return W[1] @ silu(W[0] @ x)

    W0 = memory.W1, memory.W2
    W, M = [w.clone() for w in W0], [0, 0]
    for K, V, C in frames:
        alpha, eta = (compute_gate(gate, sum(C) / len(C)) for gate in (memory.alpha, memory.eta))
        errors = [(f(k) - v).square().sum() for k, v in zip(K, V, strict=True)]
        L = sum(compute_gate(memory.theta, c) * e for c, e in zip(C, errors, strict=True)) / len(K)
        gradients = torch.autograd.grad(L, W, create_graph=True)
        step = min(1, 2 * L / sum(g.square().sum() for g in gradients))
        M = [eta * m - step * g for m, g in zip(M, gradients, strict=True)]
        W = [w0 + alpha * (w - w0) + m for w0, w, m in zip(W0, W, M, strict=True)]
    return torch.stack([f(q) for q in Q])


def run_lact(memory, frames, Q, grid):
    def f(x):
        return W[1] @ (silu(W[0] @ x) * (W[2] @ x))

    def update_weights(w, g):
        X = g / (g.T @ g).norm().sqrt()
        for _ in range(5):
            X = 3.4445 * X - 4.775 * X @ X.T @ X + 2.0315 * X @ X.T @ X @ X.T @ X
        rows = zip(w, w - X, strict=True)
        return torch.stack([new * old.norm() / new.norm() for old, new in rows])

    W = [w.clone() for w in (memory.W1, memory.W2, memory.W3)]
    for frame in frames:
        L = -sum(compute_gate(memory.theta, c) * (f(k) @ v) for k, v, c in zip(*frame, strict=True))
        W = list(map(update_weights, W, torch.autograd.grad(L, W, create_graph=True)))
    return torch.stack([f(q) for q in Q])


def run_sam2_bank(memory, frames, Q, grid):
    slots = {0: frames[0]} | {-age: frame for age, frame in enumerate(frames[:0:-1], 1) if age <= 2}
    numerator = denominator = 0
    for slot, (K, V, _) in slots.items():
        for k, v in zip(K, V, strict=True):
            weight = (memory.log_sharpness.exp() * Q @ (k + memory.age[slot])).exp()[:, None]
            numerator, denominator = numerator + weight * v, denominator + weight
    return numerator / denominator


def run_convgru(memory, frames, Q, grid):
    """Ballas's equations, with separate kernels for the input and the state."""

    def convolve(layer, rows, X, H):
        W, U = layer.weight[rows].split([DIMS.value, 3], 1)
        return conv2d(X, W, layer.bias[rows], padding=1) + conv2d(H, U, padding=1)

    H = torch.zeros(3, *grid)
    for _, V, _ in frames:
        X = V.T.reshape(-1, *grid)
        z, r = (convolve(memory.gates, rows, X, H).sigmoid() for rows in (slice(3), slice(3, 6)))
        H = (1 - z) * H + z * convolve(memory.candidate, slice(3), X, r * H).tanh()
    cells = (H[:, row, column] for row in range(grid[0]) for column in range(grid[1]))
    return torch.stack([memory.output.weight @ cell for cell in cells])


REFERENCES = {
    "mamba2": run_mamba2,
    "gated-deltanet": run_delta_rule,
    "kda": run_delta_rule,
    "mesa": run_mesa,
    "titans:hidden=4": run_titans,
    "titans:hidden=40": run_titans,
    "lact:hidden=4": run_lact,
    "lact:hidden=9": run_lact,
    "sam2-bank:recent=2": run_sam2_bank,
    "convgru:hidden=3": run_convgru,
}


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(("frame_count", "grid"), [(2, (2, 3)), (4, (4, 3))])
@pytest.mark.parametrize("spec", REFERENCES)
def test_read_and_gradients_match_the_reference(
    assert_matches_reference, registry, spec, frame_count, grid
):
    memory = registry.resolve_model(spec).create_memory(DIMS)
    with torch.no_grad():
        for parameter in memory.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    query, *clip = inputs = [
        torch.randn(frame_count, BATCH_SIZE, grid[0] * grid[1], size, requires_grad=True)
        for size in (DIMS.key, DIMS.key, DIMS.value, DIMS.context)
    ]
    query, clip[0] = normalize(query[0], dim=-1), normalize(clip[0], dim=-1)
    state = memory.initial_state(BATCH_SIZE, grid, torch.device("cpu"))
    for frame in zip(*clip, strict=True):
        state = memory.write(state, *frame)
    expected = [
        REFERENCES[spec](memory, list(zip(*(x[:, i] for x in clip), strict=True)), query[i], grid)
        for i in range(BATCH_SIZE)
    ]
    assert_matches_reference(
        [memory.read(state, query, clip[2][0])],
        [torch.stack(expected)],
        [*inputs, *memory.parameters()],
        1e-7,
    )


@torch.no_grad()
@pytest.mark.parametrize("scale", [1, 100])
def test_titans_converges_on_identical_tokens(scale):
    torch.manual_seed(0)
    memory = osabench.create_memory("titans")
    memory.alpha.bias.fill_(20)
    key, value = normalize(torch.randn(64), dim=0), scale * torch.randn(256)
    frame = [x.expand(1, 16, -1) for x in (key, value, torch.zeros(128))]
    state = memory.initial_state(1, (4, 4), torch.device("cpu"))
    for _ in range(60):
        state = memory.write(state, *frame)
    assert (memory.read(state, frame[0], frame[2])[0, 0] - value).norm() < 0.01 * value.norm()
