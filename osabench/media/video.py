"""Decoding video files."""

import io
import math
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from osabench.core.clip import Pixels
from osabench.media.recording import Recording, create_lossy_mask_error, wrap_read_errors
from osabench.media.timing import compute_frame_rate, normalize_times
from osabench.utils.errors import InputError

SUFFIXES = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
# FFmpeg detects formats by content, and would open the files or URLs in a renamed playlist.
DEMUXER_OPTIONS = {"format_whitelist": "avi,mov,matroska,asf,mpeg,mpegts,mpegvideo,h264,hevc"}
MAX_AVI_FPS = 300
REPEATS_WARNING = (
    "Its AVI file has repeated frames, which count in the frame indices here. Some tools omit "
    "them, so check that the masks are on the right frames."
)


class Video:
    """The first video stream of `path`, or of `content` that is embedded in `path`."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self._path, self._content = path, content
        with self._open_stream() as stream:
            if (first_frame := next(stream.container.decode(stream), None)) is None:
                raise InputError(f"{path} is truncated: it contains no frame.")
            self._stored_shape = first_frame.height, first_frame.width
            self._orientation = _read_orientation(first_frame)
            aspect_ratio, rate = float(stream.sample_aspect_ratio or 1), stream.average_rate
        with self._open_stream() as stream:
            times, self._repeat_counts, self._is_complete = self._scan_packets(stream)
        fps = compute_frame_rate(times := normalize_times(times)) or rate
        # Timestamps are rounded, so the declared rate is more exact wherever the two agree.
        fps = rate if rate and math.isclose(rate, fps, rel_tol=0.02) else fps
        is_transposed = not self._orientation[0, 0]
        frame_count = sum(self._repeat_counts)
        has_repeats = frame_count > len(self._repeat_counts)
        self.recording = Recording(
            path,
            "video",
            self._stored_shape[::-1] if is_transposed else self._stored_shape,
            frame_count,
            lambda: (frame for frame in self.decode_frames() if frame is not None),
            is_uint8=True,
            fps=float(fps) if fps else None,
            times=times,
            pixel_aspect_ratio=1 / aspect_ratio if is_transposed else aspect_ratio,
            iter_raw_masks=self._decode_masks,
            warnings={"frame indices": REPEATS_WARNING} if has_repeats else {},
        )

    def decode_frames(
        self, indices: Container[int] | None = None, pixel_format: str = "gray"
    ) -> Iterator[Pixels | None]:
        """Yield each frame as it is displayed, in grey, or None if it is not in `indices`."""
        if not self._is_complete:
            frame_count = len(self._repeat_counts)
            raise InputError(f"{self._path} is truncated after {frame_count} frames.")
        reformatter, repeat_counts = VideoReformatter(), chain(self._repeat_counts, repeat(1))
        span = range(next(repeat_counts))

        def is_included(index: int) -> bool:
            return indices is None or index in indices

        with self._open_stream() as stream:
            is_intra_only = stream.codec_context.codec.intra_only
            for packet in stream.container.demux(stream):
                is_needed = not is_intra_only or any(map(is_included, span))
                for frame in packet.decode() if is_needed or not _is_displayed(packet) else [None]:
                    if frame is None or not any(map(is_included, span)):
                        yield from [None] * len(span)
                    elif (frame.height, frame.width) != self._stored_shape:
                        raise InputError(f"{self._path} changes resolution at frame {span[0]}.")
                    else:
                        grey = reformatter.reformat(frame, format=pixel_format).to_ndarray()
                        yield from (
                            self._orient_frame(grey) if is_included(i) else None for i in span
                        )
                    span = range(span.stop, span.stop + next(repeat_counts))

    def _decode_masks(self) -> Iterator[np.ndarray]:
        with self._open_stream() as stream:
            if not _is_lossless(stream):
                raise create_lossy_mask_error(self._path, stream.codec_context.name)
            # Conversion to 8 bits would scale the labels of a deeper grey format to 0.
            stored_format = stream.codec_context.pix_fmt
        frames = self.decode_frames(None, stored_format if "gray" in stored_format else "gray")
        return (frame for frame in frames if frame is not None)

    def _orient_frame(self, frame: np.ndarray) -> np.ndarray:
        column_step, row_step = self._orientation.sum(0)
        return (frame if self._orientation[0, 0] else frame.T)[::row_step, ::column_step].copy()

    def _scan_packets(self, stream: Any) -> tuple[list[float], list[int], bool]:
        """Return the frames' times, how often each stored frame is shown, and if all are stored."""
        container, is_avi = stream.container, stream.container.format.name == "avi"
        has_duration = "matroska" in container.format.name and container.duration
        ticks, packet_count, end_seconds, is_complete = [], 0, 0, True
        for packet in filter(lambda packet: packet.size, container.demux()):
            if has_duration and packet.pts is not None:
                end_tick = packet.pts + (packet.duration or 0)
                end_seconds = max(end_seconds, end_tick * packet.time_base)
            if packet.stream_index == stream.index:
                packet_count, is_complete = packet_count + 1, is_complete and not packet.is_corrupt
                ticks += [packet.dts if is_avi else packet.pts] * _is_displayed(packet)
        # The index of an MP4 file already omits what its edit list cuts, unlike `stream.frames`.
        is_complete = is_complete and packet_count >= len(stream.index_entries)
        if None in ticks:
            return [], [1] * len(ticks), is_complete
        if is_avi:
            has_all_frames = ticks[-1] + 1 >= stream.frames or _has_declared_size(self._path)
            tick_count = max(stream.frames if has_all_frames else 0, ticks[-1] + 1)
            times, counts = _count_avi_repeats(ticks, tick_count, float(stream.time_base))
            return times, counts, is_complete and has_all_frames
        seconds = [float(tick * stream.time_base) for tick in sorted(ticks)]
        if has_duration:
            # Matroska declares no frame count, and need not store the last frame's duration.
            tolerance = 2 * max(np.diff(seconds), default=1)
            is_complete &= bool(end_seconds + tolerance >= container.duration / av.time_base)
        return seconds, [1] * len(ticks), is_complete

    @contextmanager
    def _open_stream(self) -> Iterator[Any]:
        source = io.BytesIO(self._content) if self._content else f"file:{self._path.absolute()}"
        with (
            wrap_read_errors(self._path, "a video"),
            av.open(source, "r", options=DEMUXER_OPTIONS) as container,
        ):
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise InputError(f"{self._path} contains no video that FFmpeg can decode.")
            yield container.streams.video[0]


def _is_displayed(packet: Any) -> bool:
    """An edit list marks the packets as discarded that only serve to decode others."""
    return packet.size > 0 and not packet.is_discard


def _count_avi_repeats(
    ticks: list[int], tick_count: int, tick_seconds: float
) -> tuple[list[float], list[int]]:
    """Return the times and repeat counts. An AVI counts a repeated frame without storing it."""
    # A remuxed AVI may have several ticks for each frame, and rounds if they are very short.
    intervals = np.diff(ticks).tolist() or [1]
    step = (min(intervals) if tick_seconds < 1 / MAX_AVI_FPS else math.gcd(*intervals)) or 1
    counts = np.maximum(np.rint(np.diff([0, *ticks[1:], tick_count]) / step), 1).astype(int)
    return (np.arange(counts.sum()) * step * tick_seconds).tolist(), counts.tolist()


def _has_declared_size(avi_path: Path) -> bool:
    with avi_path.open("rb") as file:
        return avi_path.stat().st_size >= 8 + int.from_bytes(file.read(8)[4:], "little")


def _read_orientation(frame: Any) -> np.ndarray:
    """Return the display matrix [2, 2] for (x, y) row vectors, as the nearest rotation or flip."""
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return np.eye(2, dtype=int)
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]
    is_transposed = abs(matrix[0, 1]) > abs(matrix[0, 0])
    return np.where(matrix < 0, -1, 1) * np.eye(2, dtype=int)[:: -1 if is_transposed else 1]


def _is_lossless(stream: Any) -> bool:
    context = stream.codec_context
    if context.name == "hevc":
        # x265 records its settings, in the header or else in the first packet.
        return b" lossless" in (context.extradata or b"") + bytes(
            next(stream.container.demux(stream))
        )
    if context.name in ("h264", "vp9"):
        context.options = {"export_side_data": "venc_params"}
        parameters = (f.side_data["VIDEO_ENC_PARAMS"] for f in stream.container.decode(stream))
        return all(frame.qp == 0 for frame in parameters)
    return context.name == "jpegls" or (context.codec.lossless and not context.codec.lossy)
