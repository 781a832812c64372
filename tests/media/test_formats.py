import gzip

import nibabel
import numpy as np
import pydicom.data
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from osabench import InputError
from osabench.media.formats import open_recording
from osabench.media.nifti import read_nifti
from support import files
from support.files import create_calibrated_region, create_ramp, write_dicom

NOISE = np.random.default_rng(0).integers(0, 256, (40, 48, 64), np.uint8)


def read_frames(path):
    return open_recording(path).read_frames()


@pytest.mark.parametrize(
    ("name", "codec"), [("a:b.AVI", "mjpeg"), ("a.avi", "mpeg4"), ("a.mp4", "libx264")]
)
def test_video_frames_and_fps_round_trip(tmp_path, name, codec):
    path = files.write_video(tmp_path / name, create_ramp(20), codec)
    np.testing.assert_allclose(read_frames(path), create_ramp(20), atol=3)
    assert open_recording(path).fps == 50


@pytest.mark.parametrize("fraction", [0.01, 0.6, 0.95])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.avi", lambda path: files.write_video(path, NOISE)),
        ("a.mp4", lambda path: files.write_video(path, NOISE, "libx264")),
        ("web.mp4", lambda path: files.write_video(path, NOISE, "libx264", movflags="faststart")),
        ("a.nii.gz", lambda path: files.write_nifti(path, NOISE)),
        ("a.nii", lambda path: files.write_nifti(path, NOISE)),
        ("a.dcm", lambda path: write_dicom(path, NOISE)),
    ],
)
def test_truncation_error_names_the_file(tmp_path, name, write, fraction):
    with pytest.raises(InputError, match=f"{name} is truncated"):
        read_frames(files.truncate_file(write(tmp_path / name), fraction))


def test_video_with_latin1_metadata_is_decoded(tmp_path):
    path = files.write_video(tmp_path / "a.avi", create_ramp(3))
    assert b"Echo" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Echo", "Écho".encode("latin-1")))
    np.testing.assert_allclose(read_frames(path), create_ramp(3), atol=3)


def test_unknown_codec_error_names_the_file(tmp_path):
    path = files.write_video(tmp_path / "a.avi", create_ramp(3))
    path.write_bytes(path.read_bytes().replace(b"MJPG", b"ZZZZ"))
    with pytest.raises(InputError, match=r"a\.avi contains no video"):
        read_frames(path)


def test_playlist_with_a_video_suffix_is_rejected(tmp_path):
    files.write_video(tmp_path / "other.avi", create_ramp(3))
    (tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(InputError, match="not a video"):
        read_frames(tmp_path / "list.avi")


@given(
    arrays(
        st.sampled_from(["u1", "<i2", ">i2", "<f4"]),
        array_shapes(min_dims=2, max_dims=4),
        elements=st.integers(0, 255),
    )
)
def test_nifti_values_match_nibabel(tmp_path_factory, values):
    path = files.write_nifti(tmp_path_factory.mktemp("nifti") / "a.nii.gz", values)
    np.testing.assert_array_equal(read_nifti(path).values, nibabel.load(path).get_fdata().T)


def test_only_values_outside_uint8_are_rescaled(tmp_path):
    integer_path = files.write_nifti(tmp_path / "a.nii", create_ramp(4).astype(np.float32))
    np.testing.assert_array_equal(read_frames(integer_path), create_ramp(4))
    float_path = files.write_nifti(tmp_path / "b.nii", create_ramp(4) / 255)
    assert read_frames(float_path)[:, 0, 0].tolist() == [0, 85, 170, 255]


def test_oversized_header_is_rejected_before_decoding(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000, 30_000, 100))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    for read in (read_nifti, open_recording):
        with pytest.raises(InputError, match="The limits are"):
            read(tmp_path / "a.nii.gz")


def test_dicom_colour_is_converted_once(tmp_path):
    ybr = np.stack([create_ramp(3), *[np.full_like(create_ramp(3), 128)] * 2], -1)
    np.testing.assert_array_equal(
        read_frames(write_dicom(tmp_path / "IM1", ybr, "YBR_FULL")), create_ramp(3)
    )


def test_dicom_monochrome1_is_inverted(tmp_path):
    np.testing.assert_array_equal(
        read_frames(write_dicom(tmp_path / "IM1", 255 - create_ramp(3), "MONOCHROME1")),
        create_ramp(3),
    )


def test_dicom_palette_is_applied(tmp_path):
    table = (np.arange(255, -1, -1) * 257).astype("<u2").tobytes()
    path = write_dicom(tmp_path / "IM1", 255 - create_ramp(3), "PALETTE COLOR")
    dataset = pydicom.dcmread(path)
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
    dataset.save_as(path)
    np.testing.assert_array_equal(read_frames(path), create_ramp(3))


def test_dicom_spacing_is_converted_from_the_tissue_region(tmp_path):
    regions = [
        create_calibrated_region(2.0, 2.0, spatial_format=3),
        create_calibrated_region(0.03, 0.05),
    ]
    recording = open_recording(
        write_dicom(tmp_path / "IM1", create_ramp(2), regions=regions, FrameTime=20)
    )
    assert (recording.spacing, recording.fps) == (pytest.approx((0.3, 0.5)), 50)


def test_out_of_bounds_dicom_region_gives_no_spacing():
    recording = open_recording(pydicom.examples.get_path("ybr_color"))
    assert (recording.spacing, recording.read_frames().shape) == (None, (30, 240, 320))


def test_frame_size_mismatch_error_names_the_file(tmp_path):
    files.write_images(tmp_path, {"1.png": create_ramp(1)[0], "2.png": NOISE[0]})
    with pytest.raises(InputError, match=r"2\.png differs in size"):
        read_frames(tmp_path)
