import nibabel
import numpy as np
import pytest
import SimpleITK
from nibabel import cifti2

from osabench import InputError
from osabench.media.formats import open_recording
from osabench.media.nifti import open_nifti_writer
from support.beat import FRAMES, MASKS, compute_mae
from support.files import write_nifti


@pytest.mark.parametrize(
    ("shape", "zooms", "fps"),
    [
        ((80, 64, 24, 1), (0.5, 0.4, 1, 0.04), None),
        ((80, 64, 1, 24), (0.5, 0.4, 8, 0.04), 25),
        ((80, 1, 64, 24), (0.5, 8, 0.4, 0.04), 25),
        ((1, 80, 64, 24), (8, 0.5, 0.4, 0.04), 25),
    ],
)
def test_axes_of_size_one_are_dropped(tmp_path, shape, zooms, fps):
    image = nibabel.Nifti1Image(FRAMES.T.reshape(shape), np.diag([*zooms[:3], 1]))
    image.header.set_zooms(zooms)
    image.header.set_xyzt_units("mm", "sec")
    nibabel.save(image, tmp_path / "a.nii")
    recording = open_recording(tmp_path / "a.nii")
    assert compute_mae(recording.read_frames()) == 0
    assert (recording.spacing, recording.fps) == ((0.4, 0.5), pytest.approx(fps))


def test_default_spacing_is_ambiguous(tmp_path):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(FRAMES), tmp_path / "a.nii.gz")
    recording = open_recording(tmp_path / "a.nii.gz")
    assert recording.spacing is None
    assert "--spacing" in recording.warnings["spacing"]
    assert not recording.calibrate((1, 1)).warnings


def test_one_millimetre_is_trusted_beside_a_slice_thickness(tmp_path):
    recording = open_recording(write_nifti(tmp_path / "a.nii", FRAMES[:, None], (1, 1, 8)))
    assert (recording.spacing, recording.warnings) == ((1, 1), {})


@pytest.mark.parametrize("channels", ["RGB", "RGBA"])
@pytest.mark.parametrize("writer", ["SimpleITK", "nibabel"])
def test_colour_gives_luminance(tmp_path, writer, channels):
    colours = np.stack([FRAMES, FRAMES // 2, FRAMES // 4, 0 * FRAMES + 255][: len(channels)], -1)
    path = tmp_path / "a.nii.gz"
    if writer == "SimpleITK":
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(colours, isVector=True), path)
    else:
        records = colours.view([(name, "u1") for name in channels])[..., 0]
        nibabel.save(nibabel.Nifti1Image(records.T, np.eye(4)), path)
    expected = colours[..., :3] @ [0.299, 0.587, 0.114]
    assert np.abs(open_recording(path).read_frames() - expected).max() < 0.51
    with open_nifti_writer(tmp_path / "masks.nii.gz", path) as write_mask:
        write_mask(MASKS)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "masks.nii.gz").get_fdata().T, MASKS)


def test_cifti_error_names_the_file(tmp_path):
    axes = cifti2.SeriesAxis(0, 1, 3), cifti2.BrainModelAxis.from_mask(np.ones(4), "cortex_left")
    nibabel.save(cifti2.Cifti2Image(np.zeros((3, 4), "f4"), axes), tmp_path / "a.dtseries.nii")
    with pytest.raises(InputError, match=r"a\.dtseries\.nii is a Cifti2Image"):
        open_recording(tmp_path / "a.dtseries.nii")
