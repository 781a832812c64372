from dataclasses import replace

import numpy as np
import pytest
import torch

from osabench import Clip
from osabench.training import clip_store
from osabench.training.batches import draw_frame_batch, load_step_inputs
from osabench.training.sampler import draw_windows
from support import tiny


def test_each_epoch_is_a_new_permutation_of_the_clips():
    frames, protocol = np.zeros((3, 64, 64), np.uint8), tiny.create_protocol()
    clips = [Clip(str(index), "a", frames, {0: frames[0]}, labelled=(0,)) for index in range(6)]
    windows = [window for step in range(6) for window in draw_windows(clips, protocol, 0, step)]
    clip_indices = [int(window.sources[0].clip.id) for window in windows]
    first_epoch, second_epoch = clip_indices[:6], clip_indices[6:]
    assert sorted(first_epoch) == sorted(second_epoch) == list(range(6))
    assert first_epoch != second_epoch


@pytest.mark.parametrize("output_count", range(1, 7))
def test_outputs_are_padded_with_unlabelled_frames_or_sampled(output_count):
    training = tiny.create_training(tiny.create_protocol())
    clips = [replace(clip, frames=clip.frames[:3], labelled=(0, 2)) for clip in training.train]
    inputs = load_step_inputs(tiny.draw_batch(replace(training, train=clips)), output_count, 0, 0)
    indices = inputs["output_indices"].tolist()
    assert len(set(indices)) == len(inputs["coverage"]) == output_count
    assert inputs["is_labelled"].tolist() == [index in (0, 1, 4, 5) for index in indices]
    assert inputs["is_labelled"].sum() == min(output_count, 4)


def test_resident_clips_give_the_same_inputs(monkeypatch):
    training = tiny.create_training(tiny.create_protocol({"data.structures": ["LV", "other"]}))
    expected = load_step_inputs(tiny.draw_batch(training), 4, 0, 0)
    monkeypatch.setattr(
        clip_store, "allocate_resident_data", lambda s, t, _: torch.zeros(s, dtype=t)
    )
    store = clip_store.ClipStore([], training.protocol.data, tiny.CPU)
    store.upload_clips(training.train)
    monkeypatch.delattr(clip_store, "compute_coverage")
    actual = load_step_inputs(draw_frame_batch(training, store, 0, 0), 4, 0, 0)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
