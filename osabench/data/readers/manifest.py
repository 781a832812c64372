"""User-supplied data, listed in a CSV file. docs/data.md defines the columns."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from osabench.core.case import Case
from osabench.core.clip import IGNORE_LABEL, Clip, Pixels
from osabench.core.protocol import DataSettings
from osabench.data.readers.csv_file import Row, read_csv_rows
from osabench.data.readers.directories import find_root
from osabench.data.readers.labels import check_same_shape, create_configured_label_map, relabel
from osabench.data.validation import WHITE
from osabench.media.formats import open_recording
from osabench.media.masks import MaskSource
from osabench.media.spacing import parse_spacing
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries

log = logging.getLogger(__name__)
REQUIRED_COLUMNS = ["clip", "masks", "patient", "split"]
OPTIONAL_COLUMNS = ["view", "spacing", "ed", "es"]
LAYOUT = "  manifest.csv, with the columns clip, masks, patient, split [, view, spacing, ed, es]"
type DirectoryLister = Callable[[Path], dict[str, Path]]


def list_cases(settings: DataSettings, data_path: Path | None) -> Iterator[Case]:
    if data_path is None or not data_path.is_file():
        root = find_root(
            data_path, "a manifest", LAYOUT, lambda path: "manifest.csv" in list_entries(path)
        )
        data_path = list_entries(root)["manifest.csv"]
    line_numbers = dict[object, int]()
    columns: dict[str, str] = {}
    label_map, list_directory = create_configured_label_map(settings), cache(list_entries)
    for row in read_csv_rows(data_path, REQUIRED_COLUMNS):
        columns |= row.cells
        entry = _Entry.from_row(row, settings, label_map, list_directory)
        for key in entry.clip.resolve(), entry.id:
            if line_numbers.setdefault(key, row.line) != row.line:
                raise row.create_error(f"{entry.id} is already listed on line {line_numbers[key]}.")
        files = [
            file
            for path in (entry.clip, entry.masks)
            for file in (
                filter(Path.is_file, list_directory(path).values()) if path.is_dir() else [path]
            )
        ]
        metadata = [entry.view, entry.spacing, entry.ed, entry.es, [file.name for file in files]]
        yield Case(
            entry.id,
            entry.patient,
            row.get_split(),
            entry.decode,
            tuple(files),
            metadata,
            entry.list_images,
            label_map,
        )
    known_columns = ["", *REQUIRED_COLUMNS, *OPTIONAL_COLUMNS]
    ignored = ", ".join(name for name in columns if name not in known_columns)
    if ignored and (absent := ", ".join(name for name in OPTIONAL_COLUMNS if name not in columns)):
        log.warning(
            "%s: ignored the columns %s. Absent optional columns: %s.", data_path, ignored, absent
        )


@dataclass(frozen=True)
class _Entry:
    id: str
    patient: str
    clip: Path
    masks: Path
    view: str | None
    spacing: tuple[float, float] | None
    ed: int | None
    es: int | None
    settings: DataSettings
    label_map: dict[int, int]

    @classmethod
    def from_row(
        cls,
        row: Row,
        settings: DataSettings,
        label_map: dict[int, int],
        list_directory: DirectoryLister,
    ) -> "_Entry":
        present = {
            name for name, text in row.cells.items() if text.lower() not in ("", "na", "n/a", "nan")
        }
        ed, es = (
            row.get_frame_index(phase) if phase in present else None for phase in ("ed", "es")
        )
        if (ed is None) != (es is None) or (ed is not None and ed == es):
            raise row.create_error("ed and es must be two different frame indices, or both empty.")
        clip, masks = (_resolve_path(row, column, list_directory) for column in ("clip", "masks"))
        is_relative = clip.is_relative_to(row.path.parent)
        name = clip.relative_to(row.path.parent) if is_relative else Path(*clip.parts[-2:])
        return cls(
            id=re.sub(r"\.nii(\.gz)?$", "", name.as_posix()),
            # Casefold, so that P1 and p1 cannot be assigned to different splits.
            patient=row.get_text("patient").casefold(),
            clip=clip,
            masks=masks,
            view=row.get_text("view").upper() if "view" in present else None,
            spacing=_parse_spacing(row) if "spacing" in present else None,
            ed=ed,
            es=es,
            settings=settings,
            label_map=label_map,
        )

    def list_images(self) -> dict[int, Path]:
        return {0: self.clip}

    def decode(self) -> Clip:
        recording = open_recording(self.clip).calibrate(self.spacing)
        frames, masks = recording.read_frames(), {}
        source = MaskSource(self.masks, len(frames), recording)
        for index, path, values in source:
            check_same_shape(values, frames[0], path)
            # A stack contains every frame, so an all-zero mask denotes an unlabelled frame.
            if values.any() or not source.is_stack:
                masks[index] = self._relabel_mask(values, path, index)
        masks = {index: mask for index, mask in masks.items() if (mask != IGNORE_LABEL).any()}
        if not masks:
            raise InputError(f"{self.masks} contains no labelled frame.")
        self._check_phases(masks)
        return Clip(
            id=self.id,
            patient=self.patient,
            frames=frames,
            masks=masks,
            view=self.view,
            ed=self.ed,
            es=self.es,
            spacing=recording.spacing,
            pixel_aspect_ratio=1 if recording.spacing else recording.pixel_aspect_ratio,
            warnings=(*recording.warnings.values(), *source.warnings),
        )

    def _check_phases(self, masks: dict[int, Pixels]) -> None:
        if self.ed is None or self.es is None:
            return
        if not {self.ed, self.es} <= masks.keys():
            raise InputError(
                f"{self.masks} has no mask for ed {self.ed} or es {self.es}. Indices are 0-based, "
                f"and the first labelled frames are {sorted(masks)[:5]}."
            )
        labels = [self.settings.ventricle, WHITE]
        ed_area, es_area = (np.isin(masks[index], labels).sum() for index in (self.ed, self.es))
        if "LV" in self.settings.structures and es_area > ed_area:
            raise InputError(
                f"In {self.masks}, the LV is larger at es {self.es} than at ed {self.ed}, so its "
                "EF would be negative. Swap ed and es, or leave them empty."
            )

    def _relabel_mask(self, values: np.ndarray, path: Path, frame_index: int) -> Pixels:
        try:
            return relabel(values, self.label_map, path)
        except InputError as error:
            raise InputError(
                f"{error} Frame index: {frame_index}. Map other values with data.labels, or add "
                "classes to data.structures."
            ) from error


def _resolve_path(row: Row, column: str, list_directory: DirectoryLister) -> Path:
    """Resolve `column` relative to the manifest, ignoring slash type, case and a .gz suffix."""
    path = row.path.parent
    for part in Path(row.get_text(column).replace("\\", "/")).parts:
        if not (path / part).exists():
            entries, name = list_directory(path), part.lower()
            alternative = name.removesuffix(".gz") if name.endswith(".nii.gz") else f"{name}.gz"
            part = (entries.get(name) or entries.get(alternative) or Path(part)).name
        path /= part
    return path


def _parse_spacing(row: Row) -> tuple[float, float]:
    try:
        return parse_spacing(row.get_text("spacing"))
    except InputError as error:
        raise row.create_error(str(error)) from error
