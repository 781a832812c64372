"""Image files: a directory with one for each frame, or one file with many pages."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from osabench.media.image_values import convert_to_frame, convert_to_mask
from osabench.media.recording import Recording, check_size, wrap_read_errors
from osabench.media.timing import compute_frame_rate, normalize_times
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries

SUFFIXES = (".png", ".apng", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp")
FORMATS = ["PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP"]
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


def list_image_files(directory: Path) -> list[Path]:
    """Return the images in `directory` in natural sort order: frame 2 precedes frame 10."""
    entries = list_entries(directory)
    names = sorted((name for name in entries if name.endswith(SUFFIXES)), key=split_numbers)
    return [entries[name] for name in names]


def split_numbers(name: str) -> list[int | str]:
    """Split `name` into text at even and numbers at odd indices."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def open_images(path: Path, files: Sequence[Path]) -> Recording:
    """Open the pages of `files` as the clip `path`."""
    check_unique_numbers(files)
    with _open_image(files[0]) as image:
        shape, aspect_ratio = _get_upright_page(image).size[::-1], _read_aspect_ratio(image)
        frame_count = len(files) if len(files) > 1 else _count_pages(image)
        check_size(path, shape, frame_count)
        milliseconds = [page.info.get("duration", 0) for page in _iter_pages(image, load=True)]
    times = normalize_times(np.cumsum([0, *milliseconds[:-1]]) / 1000)

    def decode_pages(convert: Callable[[Image.Image, Path], np.ndarray]) -> Iterator[np.ndarray]:
        for file in files:
            with _open_image(file) as image:
                if len(files) > 1:
                    _require_single_page(image, file)
                for page in _iter_pages(image):
                    if (values := convert(_get_upright_page(page), file)).shape != shape:
                        raise InputError(
                            f"{file} differs in size from {files[0].name}'s first page."
                        )
                    yield values

    return Recording(
        path,
        "images",
        shape,
        frame_count,
        partial(decode_pages, lambda page, _: convert_to_frame(page)),
        fps=compute_frame_rate(times),
        times=times,
        pixel_aspect_ratio=aspect_ratio,
        iter_raw_masks=partial(decode_pages, convert_to_mask),
        files=files,
    )


def read_mask_image(path: Path) -> np.ndarray:
    with _open_image(path) as image:
        _require_single_page(image, path)
        return convert_to_mask(_get_upright_page(image), path)


def check_unique_numbers(files: Sequence[Path]) -> None:
    """Refuse a directory with several images for a frame, such as 7.png and 7_mask.png."""
    parts = {file: split_numbers(file.stem.lower()) for file in files}
    numbers = {file: tuple(name[1::2]) for file, name in parts.items() if len(name) > 1}
    if len({tuple(name[::2]) for name in parts.values()}) == 2:
        # Two naming schemes may differ in their other numbers, as in p1_7.png and mask7.png.
        numbers = {file: key[-1:] for file, key in numbers.items()}
    owners: dict[tuple, Path] = {}
    for file, key in numbers.items() if len(set(numbers.values())) > 1 else ():
        if (other := owners.setdefault(key, file)) != file:
            raise InputError(
                f"Two files have the frame number {key[-1]}: {other} and {file.name}. "
                "Keep each clip, and its masks, in a directory of its own."
            )


def _require_single_page(image: Image.Image, path: Path) -> None:
    if (page_count := _count_pages(image)) > 1:
        raise InputError(f"{path} has {page_count} pages. Name it, instead of its directory.")


def _count_pages(image: Image.Image) -> int:
    # The further images of a camera's JPEG are previews.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _iter_pages(image: Image.Image, *, load: bool = False) -> Iterator[Image.Image]:
    for index in range(_count_pages(image)):
        image.seek(index)
        if load and image.format == "WEBP":
            # Pillow reads the duration of a WebP frame with its pixels.
            image.load()
        yield image


def _get_upright_page(image: Image.Image) -> Image.Image:
    page = ImageOps.exif_transpose(image)
    page.format = image.format
    return page


def _read_aspect_ratio(image: Image.Image) -> float:
    info = image.info
    keys = ("aspect", "jfif_density", "resolution", "dpi")
    x_density, y_density = map(float, next((info[key] for key in keys if key in info), (1, 1)))
    if image.getexif().get(ExifTags.Base.Orientation) in TRANSPOSING_ORIENTATIONS:
        x_density, y_density = y_density, x_density
    return y_density / x_density if x_density > 0 and y_density > 0 else 1


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    with wrap_read_errors(path, "an image"), Image.open(path, formats=FORMATS) as image:
        check_size(path, (image.height, image.width), 1)
        description = str(image.getexif().get(ExifTags.Base.ImageDescription))
        if (
            len(axes := re.findall(r"^(?:channels|slices|frames)=(?!1$)\d+$", description, re.M))
            > 1
        ):
            raise InputError(
                f"{path} is a hyperstack ({', '.join(axes)}). Save one slice as a clip."
            )
        yield image
