"""Encoding grey frames with coloured pixels as H.264 video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange

from osabench.core.clip import Pixels

TIME_BASE = Fraction(1, 90_000)
MAX_INTERVAL_TICKS = 2**28
BT601_MATRIX = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
BT601_BLACK = np.array([0, 128, 128])


class ColouredPixels(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    colours: np.ndarray
    """[pixels, 3], in RGB."""


@contextmanager
def open_video_writer(
    path: Path, fps: float, pixel_aspect_ratio: float = 1
) -> Iterator[Callable[..., None]]:
    """Yield a function that encodes one grey frame, padded to even dimensions.

    It takes the frame, its time in seconds or None for a clip at `fps`, and pixels to colour.
    """
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        rate = Fraction(min(max(fps, 1), 1000)).limit_denominator(1000)
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "23"})
        encoder = stream.codec_context
        encoder.time_base, encoder.color_range = TIME_BASE, ColorRange.JPEG
        encoder.sample_aspect_ratio = Fraction(pixel_aspect_ratio).limit_denominator(1000)
        # Frame threads encode while the caller computes the next frame.
        encoder.thread_type, encoder.thread_count = "FRAME", 2
        default_times, last_tick = count(step=1 / fps), -1

        def write_frame(
            grey: Pixels, seconds: float | None = None, pixels: ColouredPixels | None = None
        ) -> None:
            nonlocal last_tick
            seconds = next(default_times) if seconds is None else seconds
            frame = av.VideoFrame.from_numpy_buffer(_convert_to_yuv(grey, pixels), "yuv420p")
            if not encoder.is_open:
                encoder.height, encoder.width = frame.height, frame.width
            # The muxer fails on intervals outside this range, which a wrong time unit gives.
            last_tick += min(max(round(seconds / TIME_BASE) - last_tick, 1), MAX_INTERVAL_TICKS)
            frame.pts, frame.time_base = last_tick, TIME_BASE
            container.mux(stream.encode(frame))

        yield write_frame
        container.mux(stream.encode())


def _convert_to_yuv(grey: Pixels, pixels: ColouredPixels | None) -> Pixels:
    """Return the planes, stacked and in full range. Converting from RGB is as slow as encoding."""
    height, width = (side + side % 2 for side in grey.shape)
    planes = np.empty((height * 3 // 2, width), np.uint8)
    luma, chroma = planes[:height], planes[height:].reshape(2, height // 2, width // 2)
    luma[:], chroma[:] = BT601_BLACK[:2]
    luma[: grey.shape[0], : grey.shape[1]] = grey
    if pixels:
        yuv = np.rint(pixels.colours @ BT601_MATRIX.T + BT601_BLACK).clip(0, 255).T
        luma[pixels.rows, pixels.columns] = yuv[0]
        chroma[:, pixels.rows // 2, pixels.columns // 2] = yuv[1:]
    return planes
