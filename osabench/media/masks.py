"""Reading a file or directory of masks, frame by frame in the orientation of their clip."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from osabench.media import images
from osabench.media.formats import open_recording
from osabench.media.grid import reorient
from osabench.media.recording import Recording, check_size
from osabench.utils.errors import InputError

PLACEHOLDER_WARNING = (
    "Its masks have an identity affine that does not overlay its own, so they are matched by "
    "array index. Check the contact sheet of `osabench data`."
)
UNKNOWN_ORIENTATION_WARNING = (
    "The affine of its masks flips, rotates or shifts them, but the clip states no orientation, so "
    "they are matched by array index. Check the contact sheet of `osabench data`."
)


class MaskSource:
    """The masks at `path`. Without `clip`, they are read as stored and numbered from 0."""

    def __init__(self, path: Path, frame_count: int, clip: Recording | None) -> None:
        self.path, self._frame_count, self._clip = path, frame_count, clip
        self.warnings: list[str] = []
        self._files = images.list_image_files(path)
        self.is_stack = not self._files or (
            len(self._files) == 1 and open_recording(path).declared_frame_count > 1
        )
        """Whether it must contain every frame, unlike a directory of numbered images."""

    def __iter__(self) -> Iterator[tuple[int, Path, np.ndarray]]:
        """Yield each mask's frame index, file and stored values."""
        if not self.is_stack:
            for index, file in self._match_files().items():
                yield index, file, images.read_mask_image(file)
            return
        mask_count = 0
        for mask_count, values in enumerate(self._read_stack(), 1):
            if mask_count <= self._frame_count:
                yield mask_count - 1, self.path, values
        if mask_count != self._frame_count:
            raise InputError(
                f"{self.path} has {mask_count} frames, but {self._clip_name} has "
                f"{self._frame_count}."
            )

    @property
    def _clip_name(self) -> str:
        return self._clip.path.name if self._clip else "its clip"

    def _read_stack(self) -> Iterator[np.ndarray]:
        masks, clip = open_recording(self.path), self._clip
        self.warnings += filter(None, [masks.warnings.get("frame indices")])
        planes = (masks.iter_raw_masks or masks.iter_raw_frames)()
        if not (clip and masks.grid):
            return planes
        if not clip.grid:
            if masks.format == "NIfTI" and not masks.grid.is_unoriented:
                # Converters flip DICOM rows by different conventions.
                if clip.format == "DICOM":
                    raise InputError(
                        f"{self._clip_name} states no orientation, so that of {self.path} cannot "
                        "be matched to it. Save the masks as images, or with an identity affine."
                    )
                self.warnings.append(UNKNOWN_ORIENTATION_WARNING)
            return planes
        check_size(self.path, masks.shape, masks.declared_frame_count, in_memory=True)
        values = np.stack(list(planes))
        if (aligned := reorient(values, masks.grid, clip.grid, clip.shape)) is not None:
            return iter(aligned)
        if not masks.grid.is_placeholder:
            raise InputError(
                f"The grid of {self.path} does not overlay that of {self._clip_name}: their size, "
                "spacing, origin or orientation differ. Resample the masks onto the clip's grid "
                "or, if the arrays correspond, copy the clip's affine to them."
            )
        self.warnings.append(PLACEHOLDER_WARNING)
        return iter(values)

    def _match_files(self) -> dict[int, Path]:
        """Map frame indices to files by number, or else in order if every frame has a file."""
        images.check_unique_numbers(self._files)
        numbers: Sequence[int] = range(self._frame_count)
        if self._clip and self._clip.path.is_dir() and len(self._clip.files) == self._frame_count:
            numbers = list(map(_parse_file_number, self._clip.files))
        index_by_number = {number: index for index, number in enumerate(numbers)}
        has_repeats, matched = len(index_by_number) < self._frame_count, dict[int, Path]()
        for file in self._files:
            index = index_by_number.get(_parse_file_number(file))
            if index is None or has_repeats or matched.setdefault(index, file) != file:
                if len(self._files) == self._frame_count:
                    return dict(enumerate(self._files))
                raise InputError(
                    f"{file} does not identify a unique frame of {self._clip_name}. End its name "
                    "with the frame file's number or, for a single-file clip, the 0-based index."
                )
        return matched


def _parse_file_number(file: Path) -> int:
    # The last part of a DICOM file's name may look like a suffix, as in IM.0012.
    numbers = re.findall(r"\d+", file.name)
    return int(numbers[-1]) if numbers else -1
