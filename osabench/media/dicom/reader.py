"""Opening one multi-frame file, or a series with one file for each frame, as a clip."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from osabench.media.dicom import geometry, pixels
from osabench.media.dicom.frames import Frame, list_frames, sort_frames
from osabench.media.dicom.timing import read_timing
from osabench.media.recording import (
    Recording,
    check_size,
    create_lossy_mask_error,
    wrap_read_errors,
)
from osabench.utils.errors import InputError

PREAMBLE_LENGTH = 128
FIRST_GROUPS = (b"\2\0", b"\x08\0", b"\0\x08")
"""How a file without a preamble starts: with its file meta, or else its identifying group."""


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(PREAMBLE_LENGTH + 4)
    return start[PREAMBLE_LENGTH:] == b"DICM" or start[:2] in FIRST_GROUPS


def open_dicom(path: Path, files: Sequence[Path]) -> Recording:
    """Open the images among `files` as the clip `path`."""
    with wrap_read_errors(path, pixels.DESCRIPTION):
        frames = sort_frames(path, _list_series_frames(path, files))
        first, (fps, times) = frames[0], read_timing(frames)
        header, syntax = first.header, first.header.file_meta.TransferSyntaxUID
        rescales = {_get_rescale(frame) for frame in frames}
        # One increasing rescale for all frames does not change the stretched grey levels.
        is_rescaled = len(rescales) > 1 or min(rescales)[0] < 0

        def decode_masks() -> Iterator[np.ndarray]:
            if syntax in pixels.LOSSY_SYNTAXES or header.get("LossyImageCompressionMethod"):
                raise create_lossy_mask_error(path, syntax.name)
            return _decode_series(frames, is_rescaled=False)

        recording = Recording(
            path,
            "DICOM",
            (header.Rows, header.Columns),
            len(frames),
            lambda: _decode_series(frames, is_rescaled),
            is_uint8=header.BitsAllocated == 8 and not (header.PixelRepresentation or is_rescaled),
            spacing=geometry.read_spacing(first),
            fps=fps,
            get_imaging_mask=lambda: _build_imaging_mask(first),
            times=times,
            pixel_aspect_ratio=geometry.read_aspect_ratio(first) or 1,
            grid=geometry.read_grid(first),
            iter_raw_masks=decode_masks,
            files=list(dict.fromkeys(frame.path for frame in frames)),
        )
        return _replace_frames_by_video(recording) if _is_video(header) else recording


def _list_series_frames(path: Path, files: Sequence[Path]) -> list[Frame]:
    headers = {file: pixels.read_dataset(file) for file in files}
    frames = []
    for file, header in headers.items():
        if "Rows" not in header:
            # A DICOMDIR or a report may lie beside the images.
            sop_class = uid.UID(header.file_meta.get("MediaStorageSOPClassUID", "")).name
            if len(files) == 1 or not sop_class or "Image Storage" in sop_class:
                raise InputError(f"{file} is truncated, or is DICOM without an image.")
            continue
        frame_count = int(header.get("NumberOfFrames") or 1)
        check_size(file, (header.Rows, header.Columns), frame_count)
        frames += list_frames(file, header, frame_count)
    if not frames:
        raise InputError(f"{path} contains no DICOM image.")
    series = {
        (f.header.get("SeriesInstanceUID"), f.header.Rows, f.header.Columns, f.header.BitsAllocated)
        for f in frames
    }
    if len(series) > 1 or len(frames) > len({frame.path for frame in frames}) > 1:
        raise InputError(
            f"{path} contains several DICOM series or clips. Name one multi-frame file, or a "
            "directory with the frames of one series."
        )
    return frames


def _decode_series(frames: Sequence[Frame], is_rescaled: bool) -> Iterator[np.ndarray]:
    for file, group in groupby(frames, lambda frame: frame.path):
        own = list(group)
        decoded = pixels.decode_frames(file, own[0].header, [frame.number for frame in own])
        for index, values in enumerate(decoded):
            slope, intercept = _get_rescale(own[min(index, len(own) - 1)])
            yield values * slope + intercept if is_rescaled else values


def _get_rescale(frame: Frame) -> tuple[float, float]:
    return frame.get_number("RescaleSlope") or 1.0, frame.get_number("RescaleIntercept")


def _build_imaging_mask(frame: Frame) -> np.ndarray | None:
    with wrap_read_errors(frame.path, pixels.DESCRIPTION):
        return geometry.build_imaging_mask(frame.header)


def _is_video(header: Dataset) -> bool:
    return header.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes


def _replace_frames_by_video(recording: Recording) -> Recording:
    """The header's timing and calibration take precedence over the embedded stream's."""
    video = pixels.open_embedded_video(recording.files[0]).recording
    if video.declared_frame_count < recording.declared_frame_count:
        raise InputError(
            f"{recording.path} is truncated: found {video.declared_frame_count} of "
            f"{recording.declared_frame_count} frames."
        )
    if video.shape != recording.shape:
        raise InputError(f"The video in {recording.path} differs in size from Rows and Columns.")
    timed = recording if recording.fps else video
    is_square = recording.pixel_aspect_ratio == 1
    return replace(
        recording,
        iter_raw_frames=video.iter_raw_frames,
        is_uint8=True,
        fps=timed.fps,
        times=timed.times,
        pixel_aspect_ratio=(video if is_square else recording).pixel_aspect_ratio,
    )
