import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from osabench import Training
from osabench.data.dataset import open_dataset
from osabench.metrics import dice
from osabench.utils.weights import load_tensors, save_tensors
from osabench_saab.cascade import apply_cascade, fit_anchors, fit_cascade
from osabench_saab.fitting import PassFitter
from osabench_saab.refinement import apply_crf, keep_largest_component
from osabench_saab.segmenter import SaabSegmenter
from osabench_saab.selection import select_channels
from support import tiny


@pytest.fixture(scope="module")
def cascade():
    return fit_cascade(torch.tensor(tiny.load_clips("train")[0].frames[:, None]) / 255, 5)


def test_anchors_are_orthonormal_and_start_with_dc(cascade):
    for unit, anchor_count in zip(cascade, (5, 10, 30, 100, 100), strict=True):
        anchors = unit.anchors.flatten(1)
        torch.testing.assert_close(anchors @ anchors.T, torch.eye(anchor_count))
        torch.testing.assert_close(
            anchors[0], torch.full_like(anchors[0], anchors.shape[1] ** -0.5)
        )


def test_ac_anchors_are_the_principal_components():
    noise = np.random.default_rng(0).normal(size=(9, 2, 15, 11))
    maps = gaussian_filter(noise, (0, 0.5, 1.5, 0.7)) + 3
    padded = np.pad(maps, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    patches = (
        sliding_window_view(padded, (3, 3), (2, 3)).transpose(0, 2, 3, 1, 4, 5).reshape(-1, 18)
    )
    residual = patches - patches.mean(1, keepdims=True)
    components = np.linalg.svd(residual - residual.mean(0), full_matrices=False).Vh[:5]
    anchors = fit_anchors(torch.tensor(maps).split(4), 6).flatten(1)[1:].numpy()
    np.testing.assert_allclose(np.abs((anchors * components).sum(1)), 1, atol=1e-5)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_responses_are_non_negative_for_binary_noise(cascade, seed, white_fraction):
    images = (
        torch.rand(1, 1, 32, 32, generator=torch.Generator().manual_seed(seed)) < white_fraction
    ).float()
    assert min(maps.min() for maps in apply_cascade(cascade, images)) >= 0


def test_selection_excludes_noise_channels():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=5000)
    features = (labels[:, None] + rng.normal(0, 0.3, (5000, 10))) * np.logspace(-2, 2, 10)
    features[:, 2], features[:, 7] = rng.normal(0, 1e-3, 5000), rng.uniform(0, 50, 5000)
    assert select_channels(features, labels).tolist() == [0, 1, 3, 4, 5, 6, 8, 9]


def test_crf_removes_isolated_errors_and_preserves_an_edge():
    truth = torch.zeros(20, 24)
    truth[:, 11:] = 1
    probability = 0.2 + 0.6 * truth
    probability[5, 4], probability[12, 18], probability[8, 10] = 0.8, 0.2, 0.6
    refined = apply_crf(torch.stack([1 - probability, probability]), 0.2 + 0.5 * truth)
    assert torch.equal(refined.argmax(0), truth.long())


def test_largest_component_retains_all_its_labels():
    labels = torch.tensor([[1, 2, 2, 0, 0, 1], [1, 0, 0, 0, 2, 0]])
    filtered = keep_largest_component(torch.eye(3)[labels].permute(2, 0, 1)).argmax(0)
    assert filtered.tolist() == [[1, 2, 2, 0, 0, 0], [1, 0, 0, 0, 0, 0]]


def predict_scores(segmenter, frames):
    return torch.stack([segmented.scores for segmented in segmenter.stream_frames(frames)])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["saab:rounds=12:passes=2", "saab-plain:units=4:rounds=40"])
def test_loaded_model_matches_the_fitted_passes_and_segments_held_out_patients(
    registry, tmp_path, monkeypatch, name
):
    protocol = tiny.create_protocol({"data.phantom": {"train": 8, "val": 1, "test": 2}})
    fit_passes, fitted_segmenters = PassFitter.fit_passes, []

    def record_passes(fitter):
        passes = fit_passes(fitter)
        fitted_segmenters.append(SaabSegmenter(passes, fitter.settings, protocol.data.size))
        return passes

    monkeypatch.setattr(PassFitter, "fit_passes", record_passes)
    monkeypatch.setattr("osabench_saab.fitting.MAX_PIXELS", 12_000)
    clips = open_dataset(protocol.data, None, ["train", "test"]).splits
    training = Training(
        protocol, clips["train"], [], 0, tiny.CPU, tmp_path / "checkpoint", lambda fraction: None
    )
    trained = registry.resolve_model(name).train(training)
    assert trained.steps is None
    save_tensors(tmp_path / "weights", trained.weights)
    weights = load_tensors(tmp_path / "weights")
    loaded = registry.resolve_model(name).load(weights, protocol, tiny.CPU)

    [fitted], dice_scores = fitted_segmenters, []
    for clip in clips["test"]:
        indices = [clip.ed, clip.es]
        frames = clip.frames[indices]
        assert torch.equal(predict_scores(loaded, frames), predict_scores(fitted, frames))
        for index, segmented in zip(indices, loaded.stream_frames(frames), strict=True):
            dice_scores.append(dice(segmented.compute_mask(clip.source_shape), clip.masks[index]))
    assert np.mean(dice_scores) > 80
