"""Rendering exam streams: a source frame under a pose, then a shadow, then the sector mask."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from osabench.core.clip import Clip, Pixels
from osabench.core.scoring import Stream
from osabench.data.shadows import Shadow, compute_polar_grid, compute_transmission

SECTOR_HALF_ANGLE = 35
"""In degrees, on a frame that is resized to a square."""


class Pose(NamedTuple):
    angle: float
    log_zoom: float
    shift_x: float
    """As a fraction of the side."""
    shift_y: float


class Appearance(NamedTuple):
    """What stays constant in a stream."""

    gain: float
    gamma: float
    skew: NDArray[np.float64]
    """[2, 2], added to each pose's matrix."""
    has_sector: bool


class Step(NamedTuple):
    clip: Clip
    frame_index: int
    pose: Pose
    shadow: Shadow | None
    has_mask: bool


class StreamPlan(NamedTuple):
    steps: Sequence[Step]
    appearance: Appearance
    view_changes: Sequence[int] = ()


def render_stream(plan: StreamPlan) -> Stream:
    """A step's level is the number of frames since the last clear one."""
    steps, appearance, view_changes = plan
    grey_levels = np.linspace(0, 1, 256) ** appearance.gamma * appearance.gain
    grey_table = (255 * grey_levels.clip(0, 1)).astype(np.float32)
    frames, masks, levels, last_clear_index = [], {}, {}, 0
    warped: dict[tuple[str, int, Pose], np.ndarray] = {}

    def render_mask(index: int) -> Pixels | None:
        clip, frame_index, pose, *_ = steps[index]
        if frame_index not in clip.labelled:
            return None
        return _warp_image(clip.masks[frame_index], pose, appearance, Image.Resampling.NEAREST)

    for index, (clip, frame_index, pose, shadow, has_mask) in enumerate(steps):
        # A clip that loops under one pose repeats its frames.
        if (key := (clip.id, frame_index, pose)) not in warped:
            frame = _warp_image(
                clip.frames[frame_index], pose, appearance, Image.Resampling.BILINEAR
            )
            warped[key] = grey_table[frame]
        values = warped[key]
        if shadow:
            transmission = compute_transmission(
                values.shape, shadow, is_wedge=appearance.has_sector
            )
            values = (values * transmission).astype(np.float32)
        else:
            last_clear_index = index
        frames.append(values.round().astype(np.uint8))
        if has_mask and (mask := render_mask(index)) is not None:
            masks[index], levels[index] = mask, index - last_clear_index
    shadowed = [index for index, step in enumerate(steps) if step.shadow]
    return Stream(
        frames,
        masks,
        levels=levels,
        shadowed_steps=shadowed,
        view_changes=view_changes,
        render_mask=render_mask,
    )


def _warp_image(
    image: Pixels, pose: Pose, appearance: Appearance, resampling: Image.Resampling
) -> Pixels:
    """Apply `pose` in the unit square, so that a frame and its larger mask move alike."""
    cos, sin = np.exp(pose.log_zoom) * np.array([np.cos(pose.angle), np.sin(pose.angle)])
    matrix, size = np.array([[cos, -sin], [sin, cos]]) + appearance.skew, image.shape[::-1]
    offset = 0.5 + np.array([pose.shift_x, pose.shift_y]) - matrix @ [0.5, 0.5]
    # From output pixels to source pixels.
    affine = np.column_stack([matrix / size, offset]) * np.array(size)[:, None]
    warped = Image.fromarray(image).transform(
        size, Image.Transform.AFFINE, affine.ravel().tolist(), resampling
    )
    return (
        np.asarray(warped) * create_sector(image.shape)
        if appearance.has_sector
        else np.asarray(warped)
    )


@lru_cache(16)
def create_sector(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    radius, degrees = compute_polar_grid(shape)
    return (radius <= 1) & (np.abs(degrees) <= SECTOR_HALF_ANGLE)
