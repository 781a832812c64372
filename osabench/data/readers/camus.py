"""CAMUS, in its NIfTI release: apical two- and four-chamber echo from ED to ES."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from osabench.core.case import Case, SkippedCase
from osabench.core.clip import Clip, Split
from osabench.core.protocol import DataSettings
from osabench.data.readers.directories import find_root
from osabench.data.readers.info import InfoFile
from osabench.data.readers.labels import check_same_shape, create_label_map, relabel
from osabench.media.grey_levels import compute_grey_range, to_grey
from osabench.media.nifti import find_nifti, read_nifti
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries, read_text

LABELS = {"LV": 1, "myocardium": 2, "LA": 3}
SPLIT_NAMES: dict[Split, str] = {"train": "training", "val": "validation", "test": "testing"}
LAYOUT = """\
  database_nifti/patientNNNN/patientNNNN_{2CH,4CH}_{ED,ES,half_sequence}[_gt].nii.gz
  database_nifti/patientNNNN/Info_{2CH,4CH}.cfg
  database_split/subgroup_{training,validation,testing}.txt"""


def list_cases(settings: DataSettings, data_path: Path | None) -> Iterator[Case | SkippedCase]:
    root = list_entries(_find_root(data_path))
    patients = list_entries(root["database_nifti"])
    label_map = create_label_map(LABELS, settings.structures)
    suffixes = ["ED", "ES", "ED_gt", "ES_gt"]
    if settings.frames != 2:
        suffixes = ["half_sequence", "half_sequence_gt", "ED_gt", "ES_gt"]

    listed_patients = set()
    for split, name in SPLIT_NAMES.items():
        for patient in _read_split_list(root["database_split"], name):
            listed_patients.add(patient)
            files = list_entries(patients[patient]) if patient in patients else {}
            views = [view for view in ("2CH", "4CH") if any(view.lower() in file for file in files)]
            for view in views or ["2CH"]:
                clip_id = f"{patient}_{view}"
                stems = [f"{clip_id}_{suffix}" for suffix in suffixes]
                paths = {f"{stem}.nii.gz": find_nifti(files, stem) for stem in stems}
                paths[f"Info_{view}.cfg"] = files.get(f"info_{view.lower()}.cfg")
                existing_paths = tuple(path for path in paths.values() if path)
                decode = partial(_decode_clip, patient, view, paths, label_map)
                images = dict(enumerate(existing_paths[: 2 if settings.frames == 2 else 1]))
                yield Case(
                    clip_id, patient, split, decode, existing_paths, None, images.copy, label_map
                )
    yield from [
        SkippedCase(name, "It is in no split list.")
        for name, path in patients.items()
        if path.is_dir() and name not in listed_patients
    ]


def _find_root(data_path: Path | None) -> Path:
    names = {"database_nifti", "database_split"}
    try:
        return find_root(data_path, "CAMUS", LAYOUT, lambda path: names <= set(list_entries(path)))
    except InputError as error:
        patterns = ["*/" * depth + "patient*.mhd" for depth in range(4)]
        if data_path and any(any(data_path.glob(pattern)) for pattern in patterns):
            raise InputError(
                f"{data_path} contains CAMUS's first release (.mhd and .raw). Download the NIfTI "
                f"release, CAMUS_public, which has this layout:\n{LAYOUT}"
            ) from error
        raise


def _read_split_list(directory: Path, name: str) -> list[str]:
    path = directory / f"subgroup_{name}.txt"
    tokens = read_text(list_entries(directory).get(path.name, path)).lower().split()
    patients = [token.strip("\"',;") for token in tokens]
    for patient in filter(None, patients):
        if not patient.removeprefix("patient").isdecimal():
            raise InputError(f"{path} lists {patient!r}. Expected names like patient0001.")
    return list(dict.fromkeys(filter(None, patients)))


def _decode_clip(
    patient: str, view: str, paths: dict[str, Path | None], label_map: dict[int, int]
) -> Clip:
    if missing := [name for name, path in paths.items() if path is None]:
        has_only_stills = "half_sequence" in missing[0] and len(missing) == 2
        hint = " For ED and ES only, use --protocol camus-stills." if has_only_stills else ""
        raise InputError(f"{patient}/{missing[0]} is missing.{hint}")
    first_path, second_path, ed_path, es_path, info_path = filter(None, paths.values())
    info, image = InfoFile(info_path), read_nifti(first_path)
    second_values = read_nifti(second_path).align_with(image)
    check_same_shape(second_values, image.values, second_path)
    if "half_sequence" in first_path.name.lower():
        frames = image.values
        masks = dict(enumerate(relabel(second_values, label_map, second_path)))
        ed, es = info.get_frame_number("ED") - 1, info.get_frame_number("ES") - 1
        if frames.ndim != 3 or max(ed, es) >= len(frames) or ed == es:
            raise InputError(f"ED and ES in {info_path} are not two frames of {first_path.name}.")
    else:
        frames = np.stack([image.values.squeeze(), second_values.squeeze()])
        masks, ed, es = {}, 0, 1
    # Use the experts' ED and ES masks: the sequence's masks differ slightly at those frames.
    for index, path in ((ed, ed_path), (es, es_path)):
        masks[index] = relabel(read_nifti(path).align_with(image).squeeze(), label_map, path)
        check_same_shape(masks[index], frames[index], path)
    quality = info.get_text("ImageQuality")
    return Clip(
        id=f"{patient}_{view}",
        patient=patient,
        frames=to_grey(frames, *compute_grey_range(frames)),
        masks=masks,
        view=view,
        ed=ed,
        es=es,
        spacing=image.spacing,
        quality=quality.capitalize() if quality else None,
    )
