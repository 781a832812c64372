import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from osabench import InputError
from osabench.media.formats import open_recording
from osabench.media.images import read_mask_image
from support.beat import FRAMES, MASKS, compute_mae
from support.files import truncate_file, write_images

MASK = MASKS[4]
STORED_BY_ORIENTATION = {
    1: lambda image: image,
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda image: np.rot90(image, 2).T,
    8: lambda image: np.rot90(image, -1),
}


def write_pages(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", STORED_BY_ORIENTATION)
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"quality": 98} if suffix == "jpg" else {}
    for index, frame in enumerate(FRAMES[:2]):
        image = Image.fromarray(STORED_BY_ORIENTATION[orientation](frame))
        image.save(tmp_path / f"{index}.{suffix}", exif=exif, **options)
    assert compute_mae(open_recording(tmp_path).read_frames(), FRAMES[:2]) < 1


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp"])
def test_every_page_is_a_frame(tmp_path, name):
    path = write_pages(tmp_path / name, FRAMES, duration=40, lossless=True)
    for recording in map(open_recording, (path, tmp_path)):
        assert compute_mae(recording.read_frames()) == 0
        assert recording.fps == (None if name == "a.tif" else 25)
    np.testing.assert_array_equal(
        list(open_recording(write_pages(path, MASKS, lossless=True)).iter_raw_masks()), MASKS
    )
    with pytest.raises(InputError, match=f"{name} is truncated"):
        open_recording(truncate_file(path)).read_frames()


def test_stack_among_frames_is_rejected(tmp_path):
    write_pages(write_images(tmp_path, {"1.tif": FRAMES[0]}) / "2.tif", FRAMES)
    with pytest.raises(InputError, match=r"2\.tif has 24 pages"):
        open_recording(tmp_path).read_frames()


def test_hyperstack_is_rejected(tmp_path):
    volumes = FRAMES.reshape(8, 3, 64, 80)
    tifffile.imwrite(tmp_path / "a.tif", volumes, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(InputError, match="slices=3"):
        open_recording(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "other_name", ["{}_mask.png", "mask{:03d}.png", "{}.bmp", "{:02d}.png", "p1_gt_{}.png"]
)
def test_two_files_for_one_frame_are_rejected(tmp_path, other_name):
    names = [pattern.format(index) for index in range(3) for pattern in ("{}.png", other_name)]
    with pytest.raises(InputError, match="Two files have the frame number"):
        open_recording(write_images(tmp_path, dict.fromkeys(names, MASK)))


@pytest.mark.parametrize(
    "names",
    [("p1_ED", "p1_ES"), ("f1_v2", "f2_v2"), ("9_59", "10_00", "10_59"), ("1_ED", "2", "3", "4")],
)
def test_other_numbers_in_names_are_accepted(tmp_path, names):
    write_images(tmp_path, {f"{name}.png": f for name, f in zip(names, FRAMES, strict=False)})
    assert compute_mae(open_recording(tmp_path).read_frames(), FRAMES[: len(names)]) == 0


def test_transparent_frame_pixels_are_black(tmp_path):
    rgba = np.dstack([np.where(MASK, FRAMES[4], 255)] * 3 + [255 * MASK])
    frames = open_recording(write_images(tmp_path, {"0.png": rgba})).read_frames()
    np.testing.assert_array_equal(frames[0], FRAMES[4] * MASK)


def test_unequal_resolutions_give_an_aspect_ratio(tmp_path):
    path = write_pages(tmp_path / "a.tif", FRAMES[:2], dpi=(100, 200))
    assert open_recording(path).pixel_aspect_ratio == 2


@pytest.mark.parametrize(
    ("inside", "outside", "label"),
    [
        ((0, 0, 0, 255), (0, 0, 0, 0), 255),
        ((0, 0, 0, 255), (255, 255, 255, 0), 255),
        ((255, 255, 255, 255), (255, 255, 255, 0), 255),
        ((255, 0, 0, 128), (0, 0, 0, 0), 255),
        ((0, 255), (0, 0), 255),
        ((0, 0, 0, 1), (0, 0, 0, 0), 1),
        ((3, 3, 3, 255), (9, 9, 9, 0), 3),
        ((1, 1, 1, 255), (0, 0, 0, 255), 1),
        ((1, 1, 1, 0), (0, 0, 0, 0), 1),
        ((255, 255, 255, 0), (255, 255, 255, 0), 0),
    ],
)
def test_mask_with_alpha_channel(tmp_path, inside, outside, label):
    write_images(tmp_path, {"a.png": np.array([outside, inside], np.uint8)[MASK]})
    np.testing.assert_array_equal(read_mask_image(tmp_path / "a.png"), label * MASK)


@pytest.mark.parametrize("alpha", [255 - 255 * MASK, 100 * (MASK + MASKS[14])])
def test_ambiguous_alpha_channel_is_named(tmp_path, alpha):
    write_images(tmp_path, {"a.png": np.dstack([0 * MASK, alpha])})
    with pytest.raises(InputError, match="alpha channel"):
        read_mask_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("indices", "palette", "label"),
    [
        (2 * MASK, [0, 0, 0, 128, 0, 0, 0, 128, 0], 2),
        (MASK, [0, 0, 0, 255, 255, 255], 1),
        (MASK, [0] * 6, 1),
        (1 - MASK, [255, 255, 255, 0, 0, 0], 255),
        (MASK, [0, 0, 0, 3, 3, 3], 3),
    ],
    ids=["colours", "black and white", "blank palette", "reordered", "optimised labels"],
)
def test_palette_mask(tmp_path, indices, palette, label):
    (image := Image.fromarray(indices)).putpalette(palette)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_mask_image(tmp_path / "a.png"), label * MASK)


def test_jpeg_mask_is_rejected(tmp_path):
    with pytest.raises(InputError, match="need a lossless codec"):
        read_mask_image(write_images(tmp_path, {"a.jpg": MASK}) / "a.jpg")
