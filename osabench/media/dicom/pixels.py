"""Decoding the pixel data of one file."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, generate_frames
from pydicom.pixels import apply_color_lut, iter_pixels, pixel_array

from osabench.media.dicom import jpeg_plugin
from osabench.media.grey_levels import compute_luminance
from osabench.media.recording import wrap_read_errors
from osabench.media.video import Video
from osabench.utils.errors import InputError

DESCRIPTION = "a DICOM image that can be decoded"
MAX_UNSTREAMED_BYTES = 2**28
"""pydicom streams fewer kinds of file than it decodes whole, so only larger ones are streamed."""
SYNTAX_BY_ENCODING = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
LOSSY_SYNTAXES = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *uid.MPEGTransferSyntaxes]


def read_dataset(path: Path, *, has_pixels: bool = False) -> Dataset:
    """Read a file with or without a preamble. Without file meta, the encoding is detected."""
    with wrap_read_errors(path, DESCRIPTION):
        dataset: Any = pydicom.dcmread(path, stop_before_pixels=not has_pixels, force=True)
        if not dataset.file_meta.get("TransferSyntaxUID"):
            dataset.file_meta.TransferSyntaxUID = SYNTAX_BY_ENCODING[dataset.original_encoding]
    return dataset


def open_embedded_video(path: Path) -> Video:
    _offset_table, *fragments = generate_fragments(read_dataset(path, has_pixels=True).PixelData)
    return Video(path, b"".join(fragments))


def decode_frames(path: Path, header: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield the frames `indices` in one channel, in which higher values are brighter."""
    with wrap_read_errors(path, DESCRIPTION):
        photometric = header.PhotometricInterpretation
        palette = _read_grey_palette(header) if photometric == "PALETTE COLOR" else None
        for frame in _decode_pixels(path, header, indices):
            if palette is not None:
                yield palette[frame]
            elif photometric == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE":
                yield 2**header.BitsStored - 1 - frame if frame.dtype.kind == "u" else -1 - frame
            else:
                yield compute_luminance(frame) if frame.ndim == 3 else frame


def _decode_pixels(path: Path, header: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """pydicom converts YBR to RGB."""
    options = _get_decoding_options(path, header)
    shape = header.Rows, header.Columns, *[3] * (header.SamplesPerPixel == 3)
    if len(indices) * np.prod(shape) * header.BitsAllocated > 8 * MAX_UNSTREAMED_BYTES:
        return iter_pixels(path, indices=indices, **options)
    frames = pixel_array(read_dataset(path, has_pixels=True), **options).reshape(-1, *shape)
    if len(frames) < len(indices):
        raise InputError(f"{path} is truncated: found {len(frames)} of {len(indices)} frames.")
    # NumberOfFrames may be absent or too low.
    return (frames[index] for index in [*indices, *range(len(indices), len(frames))])


def _get_decoding_options(path: Path, header: Dataset) -> dict[str, Any]:
    """Name the decoder of JPEG data, so that other installed ones change no pixel."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) or header.BitsStored != 8:
        return {"decoding_plugin": jpeg_plugin.NAME} if jpeg_plugin.is_available(syntax) else {}
    options: dict[str, Any] = {"decoding_plugin": "pillow"}
    if header.SamplesPerPixel == 3:
        content = read_dataset(path, has_pixels=True).PixelData
        frames = generate_frames(content, number_of_frames=header.get("NumberOfFrames") or 1)
        image: Any = Image.open(io.BytesIO(next(frames)), formats=["JPEG"])
        if "adobe_transform" in image.info:
            # Pillow follows Adobe's marker, and returns RGB whatever the header says.
            options["as_rgb"] = False
        elif len({(horizontal, vertical) for _, horizontal, vertical, _ in image.layer}) > 1:
            # Only chroma is ever subsampled, so this is YCbCr whatever the header says.
            options["photometric_interpretation"] = "YBR_FULL_422"
    return options


def _read_grey_palette(header: Dataset) -> np.ndarray:
    """Return the uint8 grey level of each stored value. Negative values index from the end."""
    palette = header.group_dataset(0x0028).copy()
    palette.file_meta = header.file_meta
    if not header.file_meta.TransferSyntaxUID.is_little_endian:
        # pydicom reads an unsegmented table as little-endian.
        for colour in ("Red", "Green", "Blue"):
            if table := header.get(keyword := f"{colour}PaletteColorLookupTableData"):
                palette.add_new(keyword, "OW", np.frombuffer(table, "u2").byteswap().tobytes())
    values = np.arange(2**16, dtype=np.uint16).view("i2" if header.PixelRepresentation else "u2")
    colours = apply_color_lut(values, palette)[:, :3]
    # 8-bit colours may be stored in 16-bit entries, whichever depth the descriptor declares.
    return compute_luminance((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8))
