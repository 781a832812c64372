import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from osabench import Dims, InputError, apply_delta_rule, create_memory


def apply_reference_rule(S, K, V, alpha, beta):
    """The paper's S' = S(I − βkkᵀ) + βvkᵀ for each token, after one decay."""
    S, identity = alpha * S, torch.eye(K.shape[-1], dtype=S.dtype)
    for k, v, b in zip(K.split(1, 1), V.split(1, 1), beta.split(1, 1), strict=True):
        S = S @ (identity - b * k.mT @ k) + b * v.mT @ k
    return S


def assert_matches_reference(token_count, identical_keys, alpha_width, beta_range=(0, 1)):
    key = normalize(torch.randn(2, 1 if identical_keys else token_count, 6), dim=-1)
    inputs = [
        torch.randn(2, 9, 6),
        key.expand(2, token_count, 6),
        torch.randn(2, token_count, 9),
        torch.rand(2, 1, alpha_width),
        torch.empty(2, token_count, 1).uniform_(*beta_range),
    ]
    output_gradient, outputs = torch.randn(2, 9, 6), []
    for rule, dtype in [(apply_delta_rule, torch.float32), (apply_reference_rule, torch.float64)]:
        leaves = [tensor.to(dtype, copy=True).requires_grad_() for tensor in inputs]
        state = rule(*leaves)
        outputs.append([state, *torch.autograd.grad(state, leaves, output_gradient.to(dtype))])
    torch.testing.assert_close(*outputs, atol=2e-4, rtol=2e-4, check_dtype=False)


@pytest.mark.parametrize("token_count", [1, 2, 36, 256, 257, 1024])
@pytest.mark.parametrize("identical_keys", [False, True])
@pytest.mark.parametrize("beta_range", [(0, 0.01), (0, 1), (1, 1)])
def test_values_and_gradients_match_token_loop(token_count, identical_keys, beta_range):
    torch.manual_seed(0)
    assert_matches_reference(token_count, identical_keys, 1, beta_range)


@given(st.integers(0, 1000), st.integers(1, 80), st.booleans(), st.sampled_from([1, 6]))
def test_random_inputs_match_token_loop(seed, token_count, identical_keys, alpha_width):
    torch.manual_seed(seed)
    assert_matches_reference(token_count, identical_keys, alpha_width)


@pytest.mark.parametrize("model", ["gdkvm", "delta", "osa"])
def test_write_gate_controls_update_size(model):
    def compute_update_ratio(spec):
        torch.manual_seed(0)
        memory = create_memory(spec)
        memory.alpha.bias.data.fill_(20)
        memory.beta.weight.data.zero_()
        key, value = normalize(torch.randn(1, 256, 64), dim=-1), 0.05 * torch.randn(1, 256, 256)
        state, norms = memory.initial_state(1, (16, 16), key.device), []
        for beta in (0.05, 0.9):
            memory.beta.bias.data.fill_(torch.tensor(beta).logit())
            norms.append(
                torch.dist(memory.write(state, key, value, torch.zeros(1, 256, 128)), state)
            )
        return norms[1] / norms[0]

    assert compute_update_ratio(model) > 4
    assert compute_update_ratio(f"{model}:rule=summed").item() == pytest.approx(1, abs=1e-3)


def test_create_memory_applies_options_and_dims():
    memory = create_memory("osa:ns_steps=3", Dims(key=4, value=8, context=2))
    assert (len(memory.steps), memory.S0.shape) == (3, (8, 4))
    with pytest.raises(InputError, match="saab is not a RecurrentModel"):
        create_memory("saab")
