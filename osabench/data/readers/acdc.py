"""ACDC: short-axis cine MRI. A slice from ED to ES is a clip, and a patient is a stack."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from osabench.core.case import Case
from osabench.core.clip import Clip, Split
from osabench.core.protocol import DataSettings
from osabench.data.readers.directories import find_root
from osabench.data.readers.info import InfoFile
from osabench.data.readers.labels import check_same_shape, create_label_map, relabel
from osabench.media.grey_levels import compute_grey_range, to_grey
from osabench.media.nifti import find_nifti, is_nifti, read_nifti
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries

LABELS = {"RV": 1, "myocardium": 2, "LV": 3}
LAYOUT = """\
  database/{training,testing}/patientNNN/patientNNN_frameNN[_gt].nii.gz
  database/{training,testing}/patientNNN/Info.cfg"""
VALIDATION_INTERVAL = 5
DUPLICATE_PATIENTS = ("patient074", "patient076")
"""One scan under two ids. Both train, as in the full data set, so that a subset has no leak."""


def list_cases(settings: DataSettings, data_path: Path | None) -> Iterator[Case]:
    root = find_root(data_path, "ACDC", LAYOUT, lambda path: "training" in _list_subsets(path))
    subsets = _list_subsets(root)
    label_map, use_cine = create_label_map(LABELS, settings.structures), settings.frames != 2
    for subset in {"training", "testing"} & subsets.keys():
        entries = list_entries(subsets[subset])
        patients = sorted((name, path) for name, path in entries.items() if path.is_dir())
        for number, (patient, path) in enumerate(patients, 1):
            is_val = number % VALIDATION_INTERVAL == 0 and patient not in DUPLICATE_PATIENTS
            split: Split = "test" if subset == "testing" else "val" if is_val else "train"
            files = tuple(
                file
                for name, file in list_entries(path).items()
                if name == "info.cfg" or (is_nifti(file) and (use_cine or "_4d" not in name))
            )
            decode = partial(_decode_patient, patient, path, label_map, use_cine)
            names = [file.name for file in files]
            list_images = partial(_list_phase_images, patient, path, use_cine)
            yield Case(patient, patient, split, decode, files, names, list_images, label_map)


def _list_subsets(directory: Path) -> dict[str, Path]:
    entries = list_entries(directory)
    return list_entries(entries["database"]) if "database" in entries else entries


def _require_nifti(patient: str, directory: Path, suffix: str) -> Path:
    if path := find_nifti(list_entries(directory), f"{patient}_{suffix}"):
        return path
    raise InputError(f"{directory / f'{patient}_{suffix}.nii.gz'} is missing.")


def _read_phase_numbers(directory: Path, use_cine: bool) -> dict[int, int]:
    """Map the clips' frame indices of ED and ES to their 1-based numbers in the file names."""
    info = InfoFile(list_entries(directory).get("info.cfg", directory / "Info.cfg"))
    ed, es = (info.get_frame_number(phase) for phase in ("ED", "ES"))
    if ed == es:
        raise InputError(f"ED and ES in {info.path} are not two distinct volumes.")
    return {ed - 1: ed, es - 1: es} if use_cine else {0: ed, 1: es}


def _list_phase_images(patient: str, directory: Path, use_cine: bool) -> dict[int, Path]:
    numbers = _read_phase_numbers(directory, use_cine)
    return {i: _require_nifti(patient, directory, f"frame{n:02d}") for i, n in numbers.items()}


def _decode_patient(
    patient: str, directory: Path, label_map: dict[int, int], use_cine: bool
) -> list[Clip]:
    numbers = _read_phase_numbers(directory, use_cine)
    ed, es = numbers
    if use_cine:
        image = read_nifti(_require_nifti(patient, directory, "4d"))
        volumes = image.values
    else:
        ed_path, es_path = _list_phase_images(patient, directory, use_cine).values()
        image = read_nifti(ed_path)
        es_volume = read_nifti(es_path).align_with(image)
        check_same_shape(es_volume, image.values, es_path)
        volumes = np.stack([image.values, es_volume])
    if volumes.ndim != 4 or max(ed, es) >= len(volumes):
        raise InputError(f"ED and ES in {directory / 'Info.cfg'} are not two volumes of {patient}.")
    masks = {}
    for index, number in numbers.items():
        path = _require_nifti(patient, directory, f"frame{number:02d}_gt")
        masks[index] = relabel(read_nifti(path).align_with(image), label_map, path)
        check_same_shape(masks[index], volumes[index], path)
    frames = to_grey(volumes, *compute_grey_range(volumes, stretch=True))
    return [
        Clip(
            id=f"{patient}_slice{z:02d}",
            patient=patient,
            frames=frames[:, z],
            masks={index: mask[z] for index, mask in masks.items()},
            view="SAX",
            ed=ed,
            es=es,
            spacing=image.spacing,
            stack=patient,
            thickness=image.thickness,
        )
        for z in range(frames.shape[1])
    ]
