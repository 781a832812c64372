"""What a plugin implements to extend an evaluation: tracks and metrics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from osabench.core.clip import Clip, Pixels
from osabench.core.protocol import Protocol


@dataclass(frozen=True)
class Stream:
    """Frames that a model segments in order, from its initial state."""

    frames: Iterable[Pixels]
    """Each is uint8 [H, W], of any size."""
    masks: Mapping[int, Pixels]
    """The true mask of each scored or supervised step."""
    clip_indices: Sequence[int] | None = None
    """For each step, the frame of the first clip that it shows. It only labels CSV rows."""
    levels: Mapping[int, int] = field(default_factory=dict)
    """A level for each scored step, such as a distance, by which the score is broken down."""
    resets_state: bool = False
    """Whether the state is reset before every frame."""
    shadowed_steps: Sequence[int] = ()
    view_changes: Sequence[int] = ()
    """The steps that show another view than the step before."""
    render_mask: Callable[[int], Pixels | None] | None = None
    """Returns the true mask of any step that has one, scored or not, for the report's viewer."""


type Track = Callable[[Sequence[Clip], Protocol, np.random.Generator, bool], Stream]
"""Builds a stream from the first clip; the others are its patient's. The flag marks training."""


@dataclass(frozen=True)
class Metric:
    """A value for each clear frame and structure, averaged by patient and then over patients."""

    compute: Callable[[np.ndarray, np.ndarray, Sequence[float] | None], float]
    """Takes the predicted and the true boolean mask, and their spacing in mm or None."""
    higher_is_better: bool = True
    tie_margin: float = 0
    """Two models tie if the interval of their difference lies within ± this value."""
