"""Training streams of the tracks that `train.tracks` lists."""

from itertools import islice

import numpy as np

from osabench.core.clip import Clip, Pixels, resize_image
from osabench.core.model import Training
from osabench.data.exam_tracks import ExamTrack
from osabench.data.plugin_outputs import validate_stream
from osabench.data.shadows import NO_SHADOW
from osabench.training.sampler import Example, Source, draw_clip_index
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest, create_rng


def render_training_stream(
    training: Training, seed: int, stream_index: int
) -> tuple[list[Pixels], dict[int, Pixels]]:
    """Return `train.window` frames at the protocol's size, and the masks of the labelled steps."""
    protocol, track_index = training.protocol, stream_index % len(training.tracks)
    clips, rng = _select_stream_inputs(training, seed, stream_index)
    name, window = protocol.train.tracks[track_index], protocol.train.window
    stream = training.tracks[track_index](clips, protocol, rng, True)
    stream = validate_stream(stream, name, protocol.data.classes)
    frames = [resize_image(frame, protocol.data.size) for frame in islice(stream.frames, window)]
    if not (masks := {step: mask for step, mask in stream.masks.items() if step < len(frames)}):
        raise InputError(f"The track {name} has no mask in its first train.window={window} frames.")
    return frames + frames[-1:] * (window - len(frames)), masks


def draw_stream(training: Training, seed: int, stream_index: int) -> Example:
    """Leave the rendering of an exam track to the device. Other tracks render their own frames."""
    track = training.tracks[stream_index % len(training.tracks)]
    if not isinstance(track, ExamTrack):
        frames, masks = render_training_stream(training, seed, stream_index)
        clip = Clip(compute_digest(*frames, *masks.values()), "", np.stack(frames), masks)
        sources = [Source(clip, index) for index in range(len(frames))]
        return Example(sources, np.zeros((len(frames), 13)), sorted(masks))
    clips, rng = _select_stream_inputs(training, seed, stream_index)
    steps, (gain, gamma, skew, has_sector), _ = track.plan_stream(
        clips, training.protocol, rng, True
    )
    appearance = [np.log(gain), np.log(gamma), *skew.flat]
    return Example(
        [Source(step.clip, step.frame_index) for step in steps],
        np.array([[*s.pose, *appearance, *(s.shadow or NO_SHADOW), has_sector] for s in steps]),
        [index for index, step in enumerate(steps) if step.has_mask],
    )


def _select_stream_inputs(
    training: Training, seed: int, stream_index: int
) -> tuple[list[Clip], np.random.Generator]:
    """Each epoch starts one stream from every clip. Its patient's other clips follow it."""
    clips = training.train
    clip_index = draw_clip_index(len(clips), seed, stream_index)
    patient_clips = [clips[clip_index]]
    # Clips are sorted by patient.
    for indices in (range(clip_index - 1, -1, -1), range(clip_index + 1, len(clips))):
        for clip in map(clips.__getitem__, indices):
            if clip.patient != patient_clips[0].patient:
                break
            patient_clips.append(clip)
    return patient_clips, create_rng("stream", seed, stream_index)
