"""Finding and reading the masks that `predict` or another tool wrote for a data set's clips."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from osabench.core.case import Case
from osabench.core.clip import IGNORE_LABEL, Clip, Pixels
from osabench.core.protocol import DataSettings
from osabench.data.readers.labels import (
    check_same_shape,
    create_class_label_map,
    create_label_map,
    relabel,
)
from osabench.data.validation import WHITE
from osabench.media.formats import open_recording, remove_suffix
from osabench.media.images import list_image_files
from osabench.media.masks import MaskSource
from osabench.media.nifti import find_nifti, is_nifti
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries, read_text
from osabench.utils.text import slugify

MAX_SUMMARY_MB = 64


class _Summary(BaseModel):
    """The fields of summary.json that identify the masks."""

    structures: list[str] | None = None
    run: str | None = None
    input_sha256: str | None = None


class _Entry(NamedTuple):
    path: Path
    is_predict_layout: bool = False
    summary: _Summary = _Summary()


class PredictedMasks:
    """The masks at any depth of `directory`, indexed by name and by their input's SHA-256."""

    def __init__(self, directory: Path, settings: DataSettings) -> None:
        if not directory.is_dir():
            raise InputError(f"{directory} is not a directory of masks.")
        self._directory, self._settings = directory, settings
        self._by_name: dict[str, list[_Entry]] = defaultdict(list)
        self._by_digest: dict[str, list[_Entry]] = defaultdict(list)
        self._owners: dict[Path, str] = {}
        self.warnings: dict[str, str] = {}
        """For each warning, the first clip that it concerns."""
        self._index_directory(directory, "")

    def read_study(self, study: Sequence[Clip], case: Case) -> list[dict[int, Pixels]]:
        """Return the predicted masks of each clip of `study`, for the frames with a true mask."""
        first, images = study[0], case.list_images()
        if len(images) > 1 and first.id.lower() not in self._by_name:
            # Each frame has an image file of its own: a still, or a volume with all the slices.
            volumes = {
                number: self._read_masks(case, first, image, None, len(study), range(len(study)))
                for number, image in images.items()
            }
            by_number = [
                {number: volume[index] for number, volume in volumes.items() if index in volume}
                for index in range(len(study))
            ]
        else:
            image = images.get(0) if len(images) == 1 else None
            by_number = [
                self._read_masks(
                    case,
                    clip,
                    image,
                    clip.id,
                    clip.source_length,
                    {clip.source_numbers[index] for index in clip.masks},
                )
                for clip in study
            ]
        return list(map(self._select_frames, study, by_number))

    def _select_frames(self, clip: Clip, by_number: Mapping[int, Pixels]) -> dict[int, Pixels]:
        numbers = {index: clip.source_numbers[index] for index in clip.masks}
        if missing := [
            numbers[index] for index in clip.labelled if numbers[index] not in by_number
        ]:
            raise InputError(f"{self._directory} has no mask for frame {missing[0]} of {clip.id}.")
        return {
            index: by_number[number] for index, number in numbers.items() if number in by_number
        }

    def _read_masks(
        self,
        case: Case,
        clip: Clip,
        image: Path | None,
        clip_id: str | None,
        frame_count: int,
        indices: Container[int],
    ) -> dict[int, Pixels]:
        """Read the frames `indices` of the masks that are named after `clip_id` or `image`."""
        recording = open_recording(image) if image else None
        digest = recording.compute_digest() if recording and self._by_digest else None
        entry = self._find_entry(_list_names(clip_id, image), digest)
        # `predict` numbers PNG files from 0, whatever the names of a directory's frames.
        is_indexed = entry.is_predict_layout and entry.path.is_dir()
        source = MaskSource(entry.path, frame_count, None if is_indexed else recording)
        label_map, masks = self._create_label_map(entry, case), {}
        for index, path, values in source:
            if index in indices:
                check_same_shape(values, next(iter(clip.masks.values())), path)
                masks[index] = relabel(values, label_map, path)
        self.warnings = dict.fromkeys(source.warnings, clip.id) | self.warnings
        return masks

    def _find_entry(self, names: Sequence[str], digest: str | None) -> _Entry:
        def is_unverified(entry: _Entry) -> bool:
            return not (digest and entry.summary.input_sha256)

        # The name of an output of `predict` is not unique to its input, but its digest is.
        named = (list(filter(is_unverified, self._by_name.get(n.lower(), ()))) for n in names)
        entries = self._by_digest.get(digest or "", []) + next(filter(None, named), [])
        if not entries:
            raise InputError(
                f"{self._directory} has no masks for {names[0]}, and omitting it would change the "
                f"score. Add {remove_suffix(names[0])}.nii.gz, or the output of `predict` for it."
            )
        entry, run = entries[0], entries[0].summary.run
        if others := [other for other in entries[1:] if not run or other.summary.run != run]:
            raise InputError(f"Both {entry.path} and {others[0].path} are masks of {names[0]}.")
        owner = self._owners.setdefault(entry.path, names[0])
        if owner != names[0] and is_unverified(entry):
            raise InputError(
                f"{entry.path} matches both {owner} and {names[0]}. Name each mask after its "
                "clip's whole path, with / or _ between the parts."
            )
        return entry

    def _create_label_map(self, entry: _Entry, case: Case) -> dict[int, int]:
        """`predict` writes class numbers, and other tools the values of the data set's masks."""
        structures = self._settings.structures
        if entry.summary.structures:
            if missing := [name for name in structures if name not in entry.summary.structures]:
                raise InputError(
                    f"{entry.path} is from a model that does not segment {missing[0]}."
                )
            return create_label_map(
                {name: n for n, name in enumerate(entry.summary.structures, 1)}, structures
            )
        stored = None if entry.is_predict_layout else case.label_map
        label_map = stored or create_class_label_map(self._settings)
        special = {WHITE: 1, IGNORE_LABEL: 0}
        return {value: special.get(label, label) for value, label in label_map.items()}

    def _index_directory(self, directory: Path, prefix: str) -> None:
        for name, path in list_entries(directory).items():
            if path.is_file() and is_nifti(path):
                self._by_name[prefix + remove_suffix(name)].append(_Entry(path))
            elif entry := _read_predict_output(path):
                self._by_name[prefix + name].append(entry)
                if entry.summary.input_sha256:
                    self._by_digest[entry.summary.input_sha256].append(entry)
            elif list_image_files(path):
                self._by_name[prefix + name].append(_Entry(path))
            elif path.is_dir() and not path.is_symlink():
                self._index_directory(path, f"{prefix}{name}/")


def _read_predict_output(directory: Path) -> _Entry | None:
    entries = list_entries(directory)
    if not (path := entries.get("masks") or find_nifti(entries, "masks")):
        return None
    if not (summary_path := entries.get("summary.json")):
        return _Entry(path, True)
    try:
        return _Entry(
            path, True, _Summary.model_validate_json(read_text(summary_path, MAX_SUMMARY_MB))
        )
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise InputError(f"{summary_path} is not a summary of `predict`: {reason}.") from error


def _list_names(clip_id: str | None, image: Path | None) -> list[str]:
    """Return the names that a clip's masks may have, from the most to the least specific."""
    names = []
    if clip_id:
        paths = clip_id, clip_id.removesuffix(Path(clip_id).suffix)
        names += [path.replace("/", separator) for path in paths for separator in "/_-"]
    if image:
        stem = remove_suffix(image.name)
        # nnU-Net drops the channel number from the name of its input.
        names += [image.name, stem, stem.removesuffix("_0000"), slugify(stem)]
    return names
