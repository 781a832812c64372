"""The format-independent interface to a clip, whose frames are decoded lazily."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from osabench.core.clip import Pixels
from osabench.media.grey_levels import compute_grey_range, to_grey
from osabench.media.grid import Grid
from osabench.utils.errors import InputError

MAX_SIDE = 4096
MAX_FRAMES = 1_000_000
MAX_PIXELS = 2**31
"""The limit for a clip that is loaded into memory: 2,048 frames of 1,024 x 1,024."""


@dataclass(frozen=True)
class Recording:
    path: Path
    format: Literal["video", "images", "NIfTI", "DICOM"]
    shape: tuple[int, int]
    declared_frame_count: int
    """The frame count in the file's header, or 0 if it is absent."""
    iter_raw_frames: Callable[[], Iterator[np.ndarray]]
    """Returns a new iterator over single-channel frames of unscaled values."""
    is_uint8: bool = False
    spacing: tuple[float, float] | None = None
    fps: float | None = None
    get_imaging_mask: Callable[[], np.ndarray | None] = lambda: None
    """Returns a bool [H, W] mask of the imaging region, or None if the file states none."""
    times: Sequence[float] = ()
    """Each frame's time in seconds since the first, if the file states them."""
    pixel_aspect_ratio: float = 1
    """A pixel's width over its height, for a file without `spacing`."""
    grid: Grid | None = None
    iter_raw_masks: Callable[[], Iterator[np.ndarray]] | None = None
    """Set if a mask's values differ from `iter_raw_frames`, or need validation."""
    files: Sequence[Path] = ()
    """The frame files of a directory, in frame order."""
    warnings: Mapping[str, str] = field(default_factory=dict)
    """What the file leaves ambiguous, by subject: "spacing" or "frame indices"."""

    def __post_init__(self) -> None:
        check_size(self.path, self.shape, self.declared_frame_count)

    def calibrate(self, spacing: tuple[float, float] | None, fps: float | None = None) -> Self:
        """Return a copy in which `spacing` and `fps`, unless None, replace the file's."""
        recording = replace(self, fps=fps, times=()) if fps else self
        warnings = {key: text for key, text in self.warnings.items() if key != "spacing"}
        return replace(recording, spacing=spacing, warnings=warnings) if spacing else recording

    def compute_digest(self) -> str:
        """Return the SHA-256 of the file, or of a directory's files concatenated in frame order."""
        sha256 = hashlib.sha256()
        for path in self.files or [self.path]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: sha256)
        return sha256.hexdigest()

    def get_time(self, index: int) -> float | None:
        """Return the seconds from the first frame to frame `index`, or None without timing."""
        if index < len(self.times):
            return self.times[index]
        last_index, last_time = (len(self.times) - 1, self.times[-1]) if self.times else (0, 0)
        return last_time + (index - last_index) / self.fps if self.fps else None

    def iter_frames(self) -> Iterator[Pixels]:
        """Iterate over uint8 frames. Unless `is_uint8`, a first pass computes the value range."""
        if self.is_uint8:
            return self.iter_raw_frames()
        low, high = compute_grey_range(self.iter_raw_frames())
        return (to_grey(frame, low, high) for frame in self.iter_raw_frames())

    def read_frames(self) -> Pixels:
        check_size(self.path, self.shape, self.declared_frame_count, in_memory=True)
        frames = []
        for frame in self.iter_frames():
            frames.append(frame)
            check_size(self.path, self.shape, len(frames), in_memory=True)
        return np.stack(frames)


def check_size(
    path: Path, shape: tuple[int, int], frame_count: int, *, in_memory: bool = False
) -> None:
    height, width = shape
    if min(shape) < 1:
        raise InputError(f"{path} contains no image.")
    loaded_pixel_count = in_memory * height * width * frame_count
    if max(shape) > MAX_SIDE or frame_count > MAX_FRAMES or loaded_pixel_count > MAX_PIXELS:
        raise InputError(
            f"{path} has {frame_count:,} frames of {width} x {height}. The limits are {MAX_SIDE} "
            f"pixels per side, {MAX_FRAMES:,} frames, and {MAX_PIXELS:,} pixels for a clip in a "
            "data set. Crop, downscale or split it."
        )


def create_lossy_mask_error(path: Path, codec: str) -> InputError:
    return InputError(
        f"{path} has lossy compression ({codec}), which alters labels. Masks need a lossless "
        "codec: export the originals as PNG, NIfTI or FFV1 video."
    )


@contextmanager
def wrap_read_errors(path: Path, description: str) -> Iterator[None]:
    """Convert any exception to an InputError: the decoders' have no common base class."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())[:300]
        raise InputError(f"{path} is truncated or is not {description} ({reason}).") from error
