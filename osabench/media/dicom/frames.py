"""The attributes of each frame, and the order of the frames in time."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from osabench.utils.errors import InputError

FUNCTIONAL_GROUPS = [
    "CardiacSynchronizationSequence",
    "FrameContentSequence",
    "FramePixelDataPropertiesSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "PlaneOrientationSequence",
    "PlanePositionSequence",
    "PlanePositionVolumeSequence",
    "ProjectionPixelCalibrationSequence",
    "TemporalPositionSequence",
]
POSITION_KEYWORDS = [
    "ImagePositionPatient",
    "ImagePositionVolume",
    "SliceLocation",
    "InStackPositionNumber",
]
SLICE_VECTOR_KEYWORDS = ["SliceVector", "SliceLocationVector", "GridFrameOffsetVector"]
POSITION_TOLERANCE_MM = 0.5
ORIENTATION_TOLERANCE = 0.01
ORDER_KEYWORDS = [
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "TemporalPositionTimeOffset",
    "NominalCardiacTriggerDelayTime",
    "TriggerTime",
    "NominalPercentageOfCardiacPhase",
]


class Frame(NamedTuple):
    path: Path
    number: int
    """Its index in the file."""
    datasets: list[Dataset]
    """Its own functional groups, then the shared ones, then the file's header."""

    @property
    def header(self) -> Dataset:
        return self.datasets[-1]

    def get_value(self, keyword: str) -> Any:
        """Return the most specific value of `keyword`, or None if it is absent or malformed."""
        with suppress(ValueError):
            values = (dataset.get(keyword) for dataset in self.datasets)
            return next((value for value in values if value not in (None, "")), None)
        return None

    def get_numbers(self, keyword: str) -> list[float]:
        with suppress(TypeError, ValueError):
            numbers = np.array(self.get_value(keyword), float, ndmin=1)
            return numbers.tolist() if np.isfinite(numbers).all() else []
        return []

    def get_number(self, keyword: str) -> float:
        """Return 0 if `keyword` has no value."""
        return next(iter(self.get_numbers(keyword)), 0)


def list_frames(path: Path, header: Dataset, frame_count: int) -> list[Frame]:
    def list_groups(items: Sequence[Dataset]) -> list[Dataset]:
        return [
            group for item in items for name in FUNCTIONAL_GROUPS for group in item.get(name, ())
        ]

    shared = list_groups(header.get("SharedFunctionalGroupsSequence", ()))
    own = list(header.get("PerFrameFunctionalGroupsSequence", ()))
    return [
        Frame(path, index, [*list_groups(own[index : index + 1]), *shared, header])
        for index in range(frame_count)
    ]


def collect_numbers(frames: Sequence[Frame], keyword: str) -> np.ndarray | None:
    """Return [frames, numbers], or None unless every frame has equally many."""
    rows = [frame.get_numbers(keyword) for frame in frames]
    return np.array(rows) if rows[0] and len(set(map(len, rows))) == 1 else None


def sort_frames(path: Path, frames: list[Frame]) -> list[Frame]:
    """Sort `frames` by time. They must show one slice, once at each time point."""
    _check_single_slice(path, frames)
    repeated_keyword = None
    for keyword in [*ORDER_KEYWORDS, "InstanceNumber"]:
        if keyword == "InstanceNumber" and repeated_keyword:
            raise InputError(
                f"{path} has several images for one {repeated_keyword}, such as magnitude and "
                "phase, or several echoes. Save one of them as a clip."
            )
        if (keys := collect_numbers(frames, keyword)) is not None:
            if (key_count := len(np.unique(keys[:, 0]))) == len(frames):
                return [frames[index] for index in keys[:, 0].argsort()]
            repeated_keyword = repeated_keyword or (keyword if key_count > 1 else None)
    return frames


def _check_single_slice(path: Path, frames: Sequence[Frame]) -> None:
    candidates = (collect_numbers(frames, keyword) for keyword in POSITION_KEYWORDS)
    coordinates = [
        (next((rows for rows in candidates if rows is not None), None), POSITION_TOLERANCE_MM),
        (collect_numbers(frames, "ImageOrientationPatient"), ORIENTATION_TOLERANCE),
        *(
            (np.array(frames[0].get_numbers(keyword)[: len(frames)]), 0)
            for keyword in SLICE_VECTOR_KEYWORDS
        ),
    ]
    for rows, tolerance in coordinates:
        if rows is not None and len(rows) and np.max(np.ptp(rows, axis=0)) > tolerance:
            slice_count = len(np.unique(rows.round(2), axis=0))
            raise InputError(
                f"{path} has {slice_count} slices in its {len(frames)} images, but a clip is one "
                "slice over time. Save each slice as a clip."
            )
