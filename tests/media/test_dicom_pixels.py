import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from osabench import InputError
from osabench.media.formats import open_recording
from support.beat import FRAMES, compute_mae
from support.files import truncate_file, write_dicom, write_timed_video

RGB_FRAMES = np.stack([FRAMES] * 3, -1)


def read_frames(path):
    return open_recording(path).read_frames()


def rewrite_dicom(path, syntax, fragments=None, **fields):
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(fields | ({"PixelData": encapsulate(fragments)} if fragments else {}))
    encoding = {"implicit_vr": syntax.is_implicit_VR, "little_endian": syntax.is_little_endian}
    pydicom.dcmwrite(path, dataset, **encoding, force_encoding=syntax == uid.ExplicitVRBigEndian)
    return path


def encode_images(frames, image_format, **options):
    for frame in frames:
        Image.fromarray(frame).save(buffer := io.BytesIO(), image_format, **options)
        yield buffer.getvalue()


LOSSLESS_ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame, bits: imagecodecs.jpeg8_encode(
        frame, lossless=True, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda frame, bits: imagecodecs.jpegls_encode(frame),
    uid.JPEG2000Lossless: lambda frame, bits: imagecodecs.jpeg2k_encode(
        frame, 0, codecformat="j2k", bitspersample=bits
    ),
    uid.HTJ2KLossless: lambda frame, bits: imagecodecs.htj2k_encode(frame, reversible=True),
}


@pytest.mark.filterwarnings("ignore:End of file reached")
@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    ("frames", "bits"),
    [
        (FRAMES[:8], 8),
        (FRAMES[:8].astype("u2") * 20, 12),
        (FRAMES[:8].astype("u2") * 300, 16),
        (RGB_FRAMES[:8] // np.array([1, 2, 4], "u1"), 8),
    ],
)
def test_lossless_codecs_match_uncompressed_data(tmp_path, syntax, frames, bits):
    path = write_dicom(tmp_path / "a", frames, "RGB" if frames.ndim == 4 else "MONOCHROME2", bits)
    expected = list(open_recording(path).iter_raw_frames())
    rewrite_dicom(path, syntax, [bytes(LOSSLESS_ENCODERS[syntax](frame, bits)) for frame in frames])
    np.testing.assert_array_equal(list(open_recording(path).iter_raw_frames()), expected)
    with pytest.raises(InputError, match="is truncated"):
        read_frames(truncate_file(path))


def test_12_bit_jpeg_is_decoded(tmp_path):
    frames = FRAMES.astype("u2") * 16
    fragments = [imagecodecs.jpeg8_encode(frame, 99, bitspersample=12) for frame in frames]
    path = rewrite_dicom(
        write_dicom(tmp_path / "a", frames, bits=12), uid.JPEGExtended12Bit, fragments
    )
    assert compute_mae(np.array(list(open_recording(path).iter_raw_frames())), frames) < 1


def test_deflated_file_is_decoded(tmp_path):
    path = rewrite_dicom(write_dicom(tmp_path / "a", FRAMES), uid.DeflatedExplicitVRLittleEndian)
    assert compute_mae(read_frames(path)) == 0


def test_unsigned_jpeg2000_under_a_signed_header(tmp_path):
    path = write_dicom(tmp_path / "a", FRAMES.astype("i2"), bits=16)
    fragments = list(encode_images(FRAMES.astype("u2"), "JPEG2000", no_jp2=True))
    assert compute_mae(read_frames(rewrite_dicom(path, uid.JPEG2000Lossless, fragments))) == 0


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("has_file_meta", [False, True])
def test_preamble_is_optional(tmp_path, syntax, has_file_meta):
    path = rewrite_dicom(write_dicom(tmp_path / "a", FRAMES), syntax)
    meta_length = 12 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    path.write_bytes(path.read_bytes()[132 + (0 if has_file_meta else meta_length) :])
    assert compute_mae(read_frames(path)) == 0


@pytest.mark.filterwarnings("ignore:The .* 'Photometric Interpretation' value is")
@pytest.mark.parametrize(
    ("photometric", "options", "has_marker"),
    [
        ("RGB", {"subsampling": "4:2:2"}, False),
        ("RGB", {"subsampling": "4:2:0"}, False),
        ("RGB", {"subsampling": "4:4:4"}, True),
        ("YBR_FULL_422", {"subsampling": "4:2:2"}, False),
        ("RGB", {"keep_rgb": True}, True),
        ("YBR_FULL", {"keep_rgb": True}, True),
    ],
)
def test_jpeg_stream_decides_the_colour_space(tmp_path, photometric, options, has_marker):
    fragments = list(encode_images(RGB_FRAMES, "JPEG", quality=95, **options))
    if not has_marker:
        fragments = [fragment[:2] + fragment[20:] for fragment in fragments]
    path = write_dicom(tmp_path / "a", RGB_FRAMES, "RGB")
    rewrite_dicom(path, uid.JPEGBaseline8Bit, fragments, PhotometricInterpretation=photometric)
    assert compute_mae(read_frames(path)) < 1


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [
        ("a.mp4", "libx264", uid.MPEG4HP41),
        ("a.ts", "libx264", uid.MPEG4HP41),
        ("a.h264", "libx264", uid.MPEG4HP41),
        ("a.m2v", "mpeg2video", uid.MPEG2MPML),
    ],
)
def test_embedded_video_is_decoded(tmp_path, name, codec, syntax):
    content = write_timed_video(tmp_path / name, FRAMES, codec=codec, b="2M").read_bytes()
    path = write_dicom(tmp_path / "a", RGB_FRAMES, "RGB", FrameTime=20)
    fragments = [content[:1000], content[1000:]]
    rewrite_dicom(path, syntax, fragments, PhotometricInterpretation="YBR_PARTIAL_420")
    assert compute_mae(read_frames(path)) < 1
    assert open_recording(path).fps == 50
    with pytest.raises(InputError, match="found 24 of 30 frames"):
        read_frames(rewrite_dicom(path, syntax, NumberOfFrames=30))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize(
    ("depth", "dtype", "scale"),
    [(16, "u2", 256), (16, "u2", 257), (8, "u1", 1), (8, "u2", 1), (16, "u2", 1), (8, "u2", 256)],
)
def test_palette_of_any_depth_and_byte_order(tmp_path, syntax, depth, dtype, scale):
    words = (np.arange(255, -1, -1) * scale).astype(dtype).view("u2")
    fields = {}
    for colour in ("Red", "Green", "Blue"):
        fields[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, depth]
        table = words if syntax.is_little_endian else words.byteswap()
        fields[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    path = write_dicom(tmp_path / "a", 255 - FRAMES, "PALETTE COLOR", **fields)
    assert compute_mae(read_frames(rewrite_dicom(path, syntax))) == 0


@pytest.mark.filterwarnings("ignore:The number of bytes of pixel data")
def test_frames_beyond_the_declared_count_are_read(tmp_path):
    assert compute_mae(read_frames(write_dicom(tmp_path / "a", FRAMES, NumberOfFrames=1))) == 0


def test_large_file_is_streamed_with_equal_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("osabench.media.dicom.pixels.MAX_UNSTREAMED_BYTES", 1000)
    path = write_dicom(tmp_path / "a", RGB_FRAMES, "RGB")
    assert compute_mae(read_frames(path)) == 0
    with pytest.raises(InputError, match="is truncated"):
        read_frames(truncate_file(path))
