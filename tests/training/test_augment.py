from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import center_of_mass

from osabench import Clip
from osabench.config import load_protocol
from osabench.data.shadows import Shadow, compute_transmission
from osabench.training.batches import FrameBatch
from osabench.training.clip_store import ClipStore, compute_coverage
from osabench.training.stream_sampler import draw_stream, render_training_stream
from support import tiny


def render_with_effects(effects, overrides=None):
    """Return a batch's source frames, and those frames under `effects`."""
    training = tiny.create_training(tiny.create_protocol(overrides))
    batch = tiny.draw_batch(training)
    batch.effects[:] = effects
    frames, _ = tiny.render_batch(batch, training)
    return np.reshape([clip.frames[i] for clip, i in batch.sources], frames.shape) / 255, frames


def test_masks_and_frames_get_the_same_transform():
    mask = np.zeros((64, 64), np.uint8)
    mask[10:40, 20:35] = 1
    masks = [np.roll(mask, 5 * time_index, 1) for time_index in range(3)]
    clip = Clip("a", "a", 255 * np.stack(masks), dict(enumerate(masks)), labelled=(0, 2))
    protocol = tiny.create_protocol(
        {"augment": {"gain": 0, "gamma": 0, "skew": 0.2}, "train.shadows": False}
    )
    training = replace(tiny.create_training(protocol), train=[clip])
    frames, coverage = tiny.render_batch(tiny.draw_batch(training), training)
    torch.testing.assert_close(frames.flatten(0, 1)[[0, 1, 4, 5]], coverage[:, 0])
    assert not torch.equal(coverage[0], coverage[1])


def test_skew_is_a_linear_map_about_the_centre():
    # Added to the identity matrix, this skew transposes the frame.
    sources, frames = render_with_effects([0, 0, 0, 0, 0, 0, -1, 1, 1, -1, 0, 0, 0])
    np.testing.assert_allclose(frames, sources.swapaxes(2, 3), atol=1e-4)


def test_gamma_is_applied_before_gain():
    sources, frames = render_with_effects([0, 0, 0, 0, np.log(0.5), np.log(2), *[0] * 7])
    np.testing.assert_allclose(frames, 0.5 * sources**2, atol=1e-4)


def test_shadow_of_a_window_is_the_scored_wedge():
    sources, frames = render_with_effects([*[0] * 10, 3, 30, 0])
    expected = sources * compute_transmission((64, 64), Shadow(3, 30), is_wedge=True)
    np.testing.assert_allclose(frames, expected, atol=1e-4)


@pytest.mark.parametrize("has_sector", [True, False])
@pytest.mark.parametrize("stream_index", range(4))
def test_stream_on_the_device_matches_the_scored_renderer(stream_index, has_sector):
    overrides = {"data.sector": has_sector, "train.window": 16, "augment.skew": 0.1}
    training = tiny.create_training(load_protocol("phantom", tiny.EXAM_SETTINGS | overrides))
    data = training.protocol.data
    batch = FrameBatch([draw_stream(training, 0, stream_index)], ClipStore([], data, tiny.CPU))
    frames, coverage = tiny.render_batch(batch, training)
    expected_frames, masks = render_training_stream(training, 0, stream_index)
    # The two differ in rounding, and in the pixel along the source's border.
    assert np.quantile(np.abs(255 * frames[:, 0].numpy() - expected_frames), 0.95) < 2.5
    expected_coverage = np.array([compute_coverage(mask, data) for mask in masks.values()])
    actual, expected = coverage.numpy().sum((0, 1)), expected_coverage.sum((0, 1)) / 255
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.01)
    assert center_of_mass(actual) == pytest.approx(center_of_mass(expected), abs=0.1)
    assert np.mean((coverage > 0.5).numpy() != (expected_coverage > 127)) < 0.005


@pytest.mark.parametrize(
    ("fade", "budget_fraction", "expected_scale"),
    [(0.5, 0.5, 1), (0.5, 0.75, 0.5), (1, 0.75, 0.25), (0, 0.99, 1), (0.5, 1, 0)],
)
def test_annealing_scales_jitter_linearly(fade, budget_fraction, expected_scale):
    training = tiny.create_training(tiny.create_protocol({"augment.fade": fade}))
    full, annealed = (tiny.draw_batch(training, 0, f).effects for f in (0, budget_fraction))
    np.testing.assert_allclose(annealed[:, :10], expected_scale * full[:, :10], 1e-6)
    np.testing.assert_array_equal(annealed[:, 10:], full[:, 10:])
