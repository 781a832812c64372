import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from osabench import InputError, Memory, RecurrentModel, Segmented
from osabench.contract.probe import perturb_parameters
from osabench.export import decompositions
from osabench.export.conversion import convert_segmenter
from osabench.export.runtime import compute_mask
from osabench.inference.segmenter import NetworkSegmenter
from support import tiny

seeds, spreads = st.integers(0, 1000), st.sampled_from([0, 1e-4, 1e-2, 100])


def draw_keys(seed, count, spread):
    torch.manual_seed(seed)
    return normalize(torch.randn(2, 1, 16) + spread * torch.randn(2, count, 16), dim=-1)


@given(seeds, st.integers(1, 256), spreads, st.floats(0, 1))
def test_delta_rule_solve_is_accurate_with_nearly_identical_keys(seed, count, spread, beta):
    K, options = draw_keys(seed, count, spread), {"upper": True, "unitriangular": True}
    A = beta * K @ K.mT
    expected = torch.linalg.solve_triangular(A.double(), K.double(), **options)
    actual = decompositions.solve_triangular(A, K, **options)
    torch.testing.assert_close(actual, expected.float(), atol=2e-5, rtol=1e-5)


@given(seeds, st.integers(1, 9), st.booleans(), st.booleans(), st.booleans())
def test_triangular_solve_matches_torch_for_every_option(seed, size, upper, left, unitriangular):
    torch.manual_seed(seed)
    A, B = torch.rand(3, 2, size, size).double() + 1, torch.randn(2, size, size).double()
    options = {"upper": upper, "left": left, "unitriangular": unitriangular}
    expected = torch.linalg.solve_triangular(A, B, **options)
    torch.testing.assert_close(decompositions.solve_triangular(A, B, **options), expected)


@given(seeds, st.integers(1, 256), spreads)
def test_ridge_solve_is_accurate_with_nearly_identical_keys(seed, count, spread):
    K = draw_keys(seed, count, spread)
    A = K.mT @ K + 0.01 * torch.eye(16)
    expected = K.double() @ A.double().inverse() @ K.double().mT
    actual = decompositions.solve(A, K, left=False) @ K.mT
    torch.testing.assert_close(actual, expected.float(), atol=2e-4, rtol=0)


@pytest.mark.parametrize("background_bias", [0, 3.5, 99])
@given(seeds, st.integers(2, 4), st.integers(12, 80), st.integers(12, 80))
def test_mask_matches_torch(background_bias, seed, class_count, height, width):
    scores = torch.randn(class_count, 12, 12, generator=torch.Generator().manual_seed(seed))
    scores[0] += background_bias
    expected = Segmented(scores, None).compute_mask((height, width))
    assert np.sum(compute_mask(scores.numpy(), (height, width)) != expected) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*tiny.list_memory_names(), "osa:read_order=after:key_dim=16"])
def test_exported_logits_match_torch(registry, spec):
    protocol = tiny.create_protocol({"data.size": 48})
    network = registry.resolve_model(spec).create_network(protocol, 0, pretrained=False)
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        perturb_parameters(network)
    original = NetworkSegmenter(network, protocol, tiny.CPU)
    model, _, exported = convert_segmenter(original, "onnx", None)
    frames = tiny.load_clips("val")[0].frames[:10]
    actual, expected = (
        [f.scores for f in s.stream_frames(frames, 3)] for s in (exported, original)
    )
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    assert str(tiny.ROOT).encode() not in model.SerializeToString()


class EigenMemory(Memory):
    def write(self, state, key, value, context):
        return value.mT @ key @ torch.linalg.eigh(key.mT @ key).eigenvectors


class BranchingMemory(Memory):
    def write(self, state, key, value, context):
        return state if value.mean() > 0 else value.mT @ key


@pytest.mark.slow
@pytest.mark.parametrize(("memory", "operator"), [(EigenMemory, "eigh"), (BranchingMemory, "item")])
def test_error_names_the_operator(memory, operator):
    segmenter = RecurrentModel("test", memory).create_untrained(tiny.create_protocol(), tiny.CPU)
    with pytest.raises(InputError, match=rf"operator aten\.\w*{operator}"):
        convert_segmenter(segmenter, "onnx", None)
