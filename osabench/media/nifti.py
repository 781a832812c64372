"""NIfTI files. Their axes are stored as (column, row, ...), and are read reversed."""

import gzip
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
from nibabel.openers import ImageOpener
from nibabel.volumeutils import apply_read_scaling
from numpy.lib.recfunctions import structured_to_unstructured

from osabench.core.clip import Pixels
from osabench.media.grey_levels import compute_luminance
from osabench.media.grid import Grid, reorient
from osabench.media.recording import Recording, check_size, wrap_read_errors
from osabench.utils.errors import InputError

MM_PER_UNIT = {"meter": 1000, "mm": 1, "micron": 0.001, "unknown": 1}
SECONDS_PER_UNIT = {"sec": 1, "msec": 1e-3, "usec": 1e-6}
TIME_AXIS, CHANNEL_AXIS = 3, 4
DESCRIPTION = "a NIfTI file"
DEFAULT_SPACING_WARNING = (
    "Its spacing of 1 mm is ambiguous, since SimpleITK and others write that by default, so it "
    "counts as uncalibrated. State it with `predict --spacing` or a manifest's spacing column."
)


class Nifti(NamedTuple):
    values: np.ndarray
    """[..., H, W]."""
    spacing: tuple[float, float] | None
    thickness: float | None
    grid: Grid | None

    def align_with(self, image: "Nifti") -> np.ndarray:
        """Return `values` in the orientation of `image`, or as stored if they do not overlay.

        Published data sets have masks whose headers do not match their images'.
        """
        if self.grid and image.grid and self.values.ndim <= 3:
            planes = self.values.reshape(-1, *self.values.shape[-2:])
            aligned = reorient(planes, self.grid, image.grid, image.values.shape[-2:])
            if aligned is not None:
                return aligned if self.values.ndim == 3 else aligned[0]
        return self.values


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def find_nifti(files: dict[str, Path], stem: str) -> Path | None:
    return files.get(f"{stem.lower()}.nii.gz") or files.get(f"{stem.lower()}.nii")


def read_nifti(path: Path) -> Nifti:
    """Read a file of a published data set, whose axes are known."""
    with wrap_read_errors(path, DESCRIPTION):
        image = _load_image(path)
        width, height, *outer_shape = shape = _get_grey_shape(image)
        check_size(path, (height, width), math.prod(outer_shape), in_memory=True)
        values = np.stack(list(_read_planes(path, image, (height, width)))).reshape(shape[::-1])
        sizes = _get_voxel_sizes(image, range(min(len(shape), 3)))
        spacing = (sizes[1], sizes[0]) if sizes else None
        thickness = sizes[2] if len(sizes) > 2 else None
        return Nifti(values, spacing, thickness, _get_grid(image, 0, 1, 2))


def open_nifti(path: Path) -> Recording:
    with wrap_read_errors(path, DESCRIPTION):
        image = _load_image(path)
        shape, zooms = (*_get_grey_shape(image), 1), image.header.get_zooms()
        axes = [axis for axis, length in enumerate(shape) if length > 1]
        if len(axes) > 3:
            raise InputError(
                f"{path} is a volume sequence, {shape[:-1]}. Save one slice as a clip."
            )
        # Axes of length 1 do not affect the order of the stored values.
        is_planar = len(axes) > 1 and axes[1] < TIME_AXIS
        column_axis, row_axis = axes[:2] if is_planar else (0, 1)
        frame_axis = next((axis for axis in axes if axis > row_axis), 3 - row_axis - column_axis)
        plane_shape = shape[row_axis], shape[column_axis]
        # Only a fourth axis is time: CAMUS stores frames on the third, whose zoom is arbitrary.
        space_unit, time_unit = image.header.get_xyzt_units()
        seconds = float(zooms[TIME_AXIS]) if frame_axis == TIME_AXIS else 0
        seconds *= SECONDS_PER_UNIT.get(time_unit, 0)
        sizes = _get_voxel_sizes(image, (row_axis, column_axis))
        has_thickness = frame_axis >= TIME_AXIS and zooms[:3] != (1, 1, 1)
        is_default = sizes == [1, 1] and space_unit == "mm" and not has_thickness
        return Recording(
            path,
            "NIfTI",
            plane_shape,
            math.prod(shape) // math.prod(plane_shape),
            lambda: _read_planes(path, image, plane_shape),
            spacing=(sizes[0], sizes[1]) if sizes and not is_default else None,
            fps=1 / seconds if 0 < seconds < 1 else None,
            grid=_get_grid(image, column_axis, row_axis, frame_axis),
            warnings={"spacing": DEFAULT_SPACING_WARNING} if is_default else {},
        )


@contextmanager
def open_nifti_writer(path: Path, like: Path) -> Iterator[Callable[[Pixels], object]]:
    """Yield a per-frame mask writer. It copies the geometry of `like`, but no text fields."""
    with wrap_read_errors(like, DESCRIPTION):
        source = _load_image(like)
        header = type(source.header)()
        header.set_data_dtype(np.uint8)
        header.set_data_shape(_get_grey_shape(source))
        header.set_qform(*source.header.get_qform(coded=True))
        header.set_sform(*source.header.get_sform(coded=True))
    header["pixdim"], header["xyzt_units"] = source.header["pixdim"], source.header["xyzt_units"]
    with gzip.open(path, "wb", compresslevel=3) as file:
        header.write_to(file)
        yield lambda mask: file.write(mask.tobytes())


def _load_image(path: Path) -> Any:
    image: Any = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise InputError(f"{path} is a {type(image).__name__}, not a NIfTI image of pixels.")
    if len(image.shape) < 2 or min(image.shape) < 1 or image.get_data_dtype().kind not in "uifV":
        raise InputError(f"{path} is not a grey or RGB image.")
    return image


def _has_colour_axis(image: Any) -> bool:
    """ITK stores RGB and RGBA as a vector image, with one whole volume per channel."""
    return image.shape[CHANNEL_AXIS:] in ((3,), (4,)) and bool(image.header["intent_code"])


def _get_grey_shape(image: Any) -> tuple[int, ...]:
    if not _has_colour_axis(image):
        return image.shape
    return image.shape[: CHANNEL_AXIS if image.shape[TIME_AXIS] > 1 else TIME_AXIS]


def _read_planes(path: Path, image: Any, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    if not _has_colour_axis(image):
        return _read_channel(path, image, shape, 0)
    channels = (_read_channel(path, image, shape, channel) for channel in range(3))
    return (compute_luminance(np.dstack(rgb)) for rgb in zip(*channels, strict=True))


def _read_channel(
    path: Path, image: Any, shape: tuple[int, int], channel: int
) -> Iterator[np.ndarray]:
    proxy, plane_count = image.dataobj, math.prod(_get_grey_shape(image)) // math.prod(shape)
    plane_bytes = math.prod(shape) * proxy.dtype.itemsize
    with wrap_read_errors(path, DESCRIPTION), ImageOpener(str(path)) as file:
        file.seek(proxy.offset + channel * plane_count * plane_bytes)
        for _ in range(plane_count):
            plane = np.frombuffer(file.read(plane_bytes), proxy.dtype).reshape(shape)
            if plane.dtype.names:
                yield compute_luminance(structured_to_unstructured(plane))
            else:
                yield apply_read_scaling(plane, proxy.slope, proxy.inter)
        # gzip verifies its checksum only on a read at the end of the file.
        file.read(1)


def _get_voxel_sizes(image: Any, axes: Sequence[int]) -> list[float]:
    """Return the millimetres along each of `axes`, or [] if the file is not calibrated."""
    unit, zooms = image.header.get_xyzt_units()[0], [image.header.get_zooms()[i] for i in axes]
    is_default = unit == "unknown" and zooms[:2] == [1, 1]
    if is_default or not all(0 < zoom < math.inf for zoom in zooms):
        return []
    return [round(float(zoom) * MM_PER_UNIT[unit], 6) for zoom in zooms]


def _get_grid(image: Any, column_axis: int, row_axis: int, plane_axis: int) -> Grid | None:
    if not (image.header["sform_code"] or image.header["qform_code"]):
        return None
    *steps, origin = image.affine[:3].T * MM_PER_UNIT[image.header.get_xyzt_units()[0]]
    plane_step = steps[plane_axis] if plane_axis < TIME_AXIS else np.zeros(3)
    return Grid(origin, np.array([plane_step, steps[row_axis], steps[column_axis]]))
