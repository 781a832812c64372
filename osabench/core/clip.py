"""A clip of grey frames with its true masks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

type Pixels = NDArray[np.uint8]
type Split = Literal["train", "val", "test"]

IGNORE_LABEL = 254
"""Marks pixels that are left out of the loss and the scores, if `data.labels` has any."""


@dataclass(frozen=True)
class Clip:
    id: str
    patient: str
    frames: Pixels
    """[T, H, W]. Models receive them at the protocol's size."""
    masks: dict[int, Pixels]
    """By frame, at source resolution: 0 is background, and i is the protocol's i-th structure."""
    view: str | None = None
    ed: int | None = None
    es: int | None = None
    spacing: tuple[float, float] | None = None
    """Millimetres per source pixel: (row, column)."""
    quality: str | None = None
    stack: str | None = None
    """The volume of which this clip is one slice. A stack is scored as a whole."""
    thickness: float | None = None
    """Millimetres between a stack's slices."""
    labelled: tuple[int, ...] = ()
    """The frames that the protocol supervises and scores."""
    source_numbers: tuple[int, ...] = ()
    """Each frame's number in the source file, from 0."""
    source_length: int = 0
    pixel_aspect_ratio: float = 1
    """A source pixel's width over its height, for a clip without `spacing`."""
    warnings: tuple[str, ...] = ()
    """What a reader found ambiguous. They are logged whenever the data set is opened."""

    @property
    def source_shape(self) -> tuple[int, ...]:
        return next(iter(self.masks.values())).shape

    @property
    def relative_spacing(self) -> tuple[float, float]:
        """`spacing` if it is known, and otherwise the pixel's proportions."""
        return self.spacing or (1, self.pixel_aspect_ratio)


def resize_image(image: Pixels, size: int) -> Pixels:
    """Resize to size x size, antialiased, in machine-independent integer arithmetic."""
    if image.shape == (size, size):
        return image
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR))
