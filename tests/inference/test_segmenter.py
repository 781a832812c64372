import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import interpolate
from torch.nn.modules.module import register_module_forward_hook

from osabench import InputError, RecurrentModel, Segmented
from osabench.registry import Registry
from support import tiny

RECURRENT_MODEL_NAMES = [
    name
    for name in Registry().list_names()
    if isinstance(Registry().resolve_model(name), RecurrentModel)
]


def compute_scores(segmenter, frames, chunk_size=None):
    return torch.stack([output.scores for output in segmenter.stream_frames(frames, chunk_size)])


@pytest.fixture(scope="module")
def frames():
    return tiny.load_clips("test")[0].frames[:6]


@pytest.mark.parametrize("name", RECURRENT_MODEL_NAMES)
def test_streaming_matches_chunked_inference_and_is_causal(registry, frames, name):
    segmenter = registry.resolve_model(name).create_untrained(tiny.create_protocol(), tiny.CPU)
    expected = compute_scores(segmenter, frames)
    streamed = compute_scores(segmenter, frames, chunk_size=1)
    torch.testing.assert_close(streamed, expected, atol=1e-4, rtol=1e-4)
    perturbed_frames = frames.copy()
    perturbed_frames[3] = 255 - perturbed_frames[3]
    perturbed = compute_scores(segmenter, perturbed_frames)
    assert torch.equal(perturbed[:3], expected[:3])
    assert torch.equal(perturbed[4:], expected[4:]) == (name == "framewise")


@pytest.mark.parametrize(
    "backbone",
    [
        "test_resnet",
        pytest.param("resnet50", marks=pytest.mark.slow),
        "test_byobnet",
        "test_efficientnet",
        "test_convnext",
        "test_mambaout",
        pytest.param("swin_tiny_patch4_window7_224", marks=pytest.mark.slow),
    ],
)
def test_optimised_inference_matches_trained_network(registry, frames, tmp_path, backbone):
    model, overrides = registry.resolve_model("osa"), {"network.backbone": backbone}
    weights = tiny.train_model(model, tmp_path, overrides).weights
    network = model.create_network(tiny.create_protocol(overrides), 0, pretrained=False).eval()
    network.load_state_dict(weights)
    expected = network(torch.tensor(frames)[:, None] / 255).logits
    segmenter = model.load(weights, tiny.create_protocol(overrides), tiny.CPU)
    assert not any(type(layer) is nn.BatchNorm2d for layer in segmenter.network.modules())
    torch.testing.assert_close(compute_scores(segmenter, frames), expected, atol=1e-4, rtol=1e-4)


def test_bfloat16_applies_to_convolutions_but_not_to_memory(registry, frames, tmp_path):
    model, outputs, conv_dtypes = registry.resolve_model("osa"), {}, set()
    weights = tiny.train_model(model, tmp_path, {"budget.steps": 1}).weights

    def record_dtype(layer, inputs, output):
        if isinstance(layer, nn.Conv2d):
            conv_dtypes.add(output.dtype)

    for precision, dtype in [("float32", torch.float32), ("bfloat16", torch.bfloat16)]:
        segmenter = model.load(
            weights, tiny.create_protocol({"network.precision": precision}), tiny.CPU
        )
        conv_dtypes.clear()
        with register_module_forward_hook(record_dtype):
            *_, outputs[precision] = segmenter.stream_frames(frames)
        assert conv_dtypes == {dtype}
    (scores, state), expected = outputs["bfloat16"], outputs["float32"].scores
    # The error exceeds that of only rounding the float32 scores to bfloat16.
    assert not torch.equal(scores, expected.bfloat16())
    torch.testing.assert_close(scores.float(), expected, atol=0.05, rtol=0.05)
    # A state that was computed in bfloat16 would not be orthonormal to this tolerance.
    torch.testing.assert_close(state.mT @ state, torch.eye(64)[None], atol=1e-3, rtol=0)


def test_mask_is_argmax_with_ties_to_lowest_class():
    scores = torch.randint(4, (5, 9, 7), generator=torch.Generator().manual_seed(0)).float()
    assert np.array_equal(Segmented(scores, ()).compute_mask((9, 7)), scores.numpy().argmax(0))


def test_segment_returns_masks_at_input_resolution(registry, frames):
    segmenter = registry.resolve_model("framewise").create_untrained(
        tiny.create_protocol(), tiny.CPU
    )
    cropped = frames[:2, :45, :60]
    # Subtract each class's mean score, so that the untrained network predicts both classes.
    segmenter.network.trunk.decoder.logits.bias -= compute_scores(segmenter, cropped).mean(
        (0, 2, 3)
    )
    expected = interpolate(compute_scores(segmenter, cropped), (45, 60), mode="bilinear").argmax(1)
    assert expected.unique().tolist() == [0, 1]
    np.testing.assert_array_equal(segmenter.segment(cropped), expected)


def test_segment_rejects_non_uint8_frames(registry):
    segmenter = registry.resolve_model("framewise").create_untrained(
        tiny.create_protocol(), tiny.CPU
    )
    with pytest.raises(InputError, match="uint8"):
        segmenter.segment(np.zeros((2, 45, 70)))


@pytest.mark.parametrize("name", ["osa", "bank"])
def test_batched_streams_match_single_ones(registry, name):
    segmenter = registry.resolve_model(name).create_untrained(tiny.create_protocol(), tiny.CPU)
    streams = [clip.frames[:3] for clip in tiny.load_clips("test")[:3]]
    expected = list(segmenter.segment_streams(streams, [range(3)] * 3))
    segmenter.batch_size = 3
    actual = list(segmenter.segment_streams(streams, [range(3)] * 3))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
