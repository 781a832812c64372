import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench import InputError
from osabench.media.formats import open_recording
from osabench.media.video import Video
from support.beat import FRAMES, MASKS, compute_mae
from support.files import create_ramp, decode_frame_indices, truncate_file, write_timed_video

LOSSLESS = {"codec": "ffv1", "pixel_format": "gray"}


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_display_matrix_is_applied(tmp_path, quarter_turns, is_mirrored):
    # FFmpeg's matrix rotates counterclockwise, and then mirrors.
    stored = np.rot90(FRAMES[..., ::-1] if is_mirrored else FRAMES, -quarter_turns, (1, 2))

    def configure(stream):
        stream.set_display_rotation(90 * quarter_turns, hflip=is_mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    recording = open_recording(write_timed_video(tmp_path / "a.mp4", stored, configure=configure))
    assert compute_mae(recording.read_frames()) < 1
    assert recording.shape == (64, 80)
    assert recording.pixel_aspect_ratio == (0.5 if quarter_turns % 2 else 2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_variable_rate_keeps_timestamps(tmp_path, name):
    ticks = [0, *range(150, 173)]
    recording = open_recording(write_timed_video(tmp_path / name, FRAMES, ticks, bf="0"))
    assert len(recording.read_frames()) == 24
    assert recording.fps == pytest.approx(30, abs=0.05)
    assert recording.times == pytest.approx(np.divide(ticks, 30), abs=1e-3)


@pytest.mark.parametrize(("start", "count"), [(0, 10), (5, 10), (7, 17)])
def test_edit_list_selects_frames(tmp_path, start, count):
    path = write_timed_video(tmp_path / "a.mp4", create_ramp(24), g="6")
    content = bytearray(path.read_bytes())
    offset = content.index(b"elst") + 12
    duration, media_time = struct.unpack_from(">Ii", content, offset)
    struct.pack_into(">Ii", content, offset, duration * count // 24, media_time + 512 * start)
    path.write_bytes(content)
    recording = open_recording(path)
    assert decode_frame_indices(recording.read_frames()) == list(range(start, start + count))
    assert (recording.declared_frame_count, recording.fps) == (count, 30)


@given(st.sets(st.integers(2, 20)), st.sets(st.integers(0, 21)))
def test_avi_repeats_count_as_frames(tmp_path_factory, later_ticks, indices):
    ticks = sorted({0, 1, *later_ticks})
    path = tmp_path_factory.mktemp("avi") / "a.avi"
    video = Video(write_timed_video(path, create_ramp(21)[ticks], ticks, **LOSSLESS))
    expected = [max(tick for tick in ticks if tick <= index) for index in range(ticks[-1] + 1)]
    assert decode_frame_indices(video.recording.read_frames()) == expected
    assert bool(video.recording.warnings) == (expected != ticks)
    for index, frame in enumerate(video.decode_frames(indices)):
        assert frame is None if index not in indices else frame[0, 0] == 10 * expected[index] + 5


def test_avi_with_a_finer_time_base_has_no_repeats(tmp_path):
    path = write_timed_video(tmp_path / "a.avi", FRAMES, range(0, 48, 2), **LOSSLESS)
    recording = open_recording(path)
    assert (compute_mae(recording.read_frames()), recording.fps) == (0, 15)


def test_truncated_matroska_is_rejected(tmp_path):
    path = truncate_file(write_timed_video(tmp_path / "a.mkv", FRAMES, **LOSSLESS))
    with pytest.raises(InputError, match=r"a\.mkv is truncated"):
        open_recording(path).read_frames()


@pytest.mark.parametrize(("name", "codec"), [("a.mpg", "mpeg2video"), ("a.wmv", "wmv2")])
def test_older_containers_are_decoded(tmp_path, name, codec):
    recording = open_recording(write_timed_video(tmp_path / name, FRAMES, codec=codec, b="9M"))
    assert compute_mae(recording.read_frames()) < 1
    assert recording.fps == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u1", LOSSLESS),
        ("u2", {"codec": "ffv1", "pixel_format": "gray16le"}),
        ("u1", {"qp": "0"}),
        ("u1", {"codec": "libvpx-vp9", "lossless": "1"}),
        ("u1", {"codec": "libx265", "x265-params": "lossless=1:log-level=none"}),
    ],
)
def test_lossless_masks_are_exact(tmp_path, dtype, options):
    path = write_timed_video(tmp_path / "a.mkv", MASKS[:4].astype(dtype), **options)
    np.testing.assert_array_equal(list(open_recording(path).iter_raw_masks()), MASKS[:4])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pixel_format": "yuv444p", "qp": "1"},
        {"codec": "mpeg4"},
        {"codec": "libvpx-vp9"},
        {"codec": "libx265", "x265-params": "log-level=none"},
    ],
)
def test_lossy_masks_are_rejected(tmp_path, options):
    path = write_timed_video(tmp_path / "a.mkv", MASKS[:4], **options)
    with pytest.raises(InputError, match="need a lossless codec"):
        list(open_recording(path).iter_raw_masks())
