"""EchoNet-Dynamic: apical four-chamber videos, each with the ventricle traced in two frames."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from skimage.draw import polygon

from osabench.core.case import Case, SkippedCase
from osabench.core.clip import Clip, Pixels
from osabench.core.protocol import DataSettings
from osabench.data.playback import list_frames_between
from osabench.data.readers.csv_file import read_csv_rows
from osabench.data.readers.directories import find_root
from osabench.data.readers.labels import create_label_map
from osabench.media.video import Video
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries

LAYOUT = "  Videos/*.avi\n  FileList.csv\n  VolumeTracings.csv"
POINT_COLUMNS = ("x1", "y1", "x2", "y2")
ROWS_PER_TRACING = 21


def list_cases(settings: DataSettings, data_path: Path | None) -> Iterator[Case | SkippedCase]:
    required = {"videos", "filelist.csv", "volumetracings.csv"}
    root = list_entries(
        find_root(
            data_path, "EchoNet-Dynamic", LAYOUT, lambda path: required <= set(list_entries(path))
        )
    )
    create_label_map({"LV": 1}, settings.structures)
    videos = list_entries(root["videos"])
    tracings: dict[str, dict[int, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for row in read_csv_rows(root["volumetracings.csv"], ["filename", *POINT_COLUMNS, "frame"]):
        name, frame_index = _normalize_name(row.get_text("filename")), row.get_frame_index("frame")
        tracings[name][frame_index].append([*map(row.get_float, POINT_COLUMNS)])

    listed = set()
    for row in read_csv_rows(root["filelist.csv"], ["filename", "split"]):
        name, split = _normalize_name(row.get_text("filename")), row.get_split()
        if (name, split) in listed:
            continue
        listed.add((name, split))
        video = videos.get(f"{name.lower()}.avi", root["videos"] / f"{name}.avi")
        if len(rows_by_frame := tracings.get(name, {})) < 2:
            yield SkippedCase(name, "It has no tracing of two frames.")
        else:
            decode = partial(_decode_clip, name, video, rows_by_frame, settings.frames)
            yield Case(name, name, split, decode, (video,), rows_by_frame, {0: video}.copy)
    unlisted = sorted(tracings.keys() - {name for name, _ in listed})
    yield from [SkippedCase(name, "It is traced, but not in FileList.csv.") for name in unlisted]


def _normalize_name(file: str) -> str:
    return file.upper().removesuffix(".AVI")


def rasterize_tracings(rows: np.ndarray, shape: tuple[int, int]) -> Pixels:
    """Rasterize `rows` of (X1, Y1, X2, Y2) by majority vote of tracings. The first breaks ties."""
    starts = np.arange(0, len(rows), ROWS_PER_TRACING)
    if len(rows) % ROWS_PER_TRACING:
        # A tracing's first row is its long axis, and its chords are perpendicular to that axis.
        vectors = rows[:, 2:] - rows[:, :2]
        starts = np.flatnonzero(np.abs(vectors @ vectors[0]) >= vectors[0] @ vectors[0] / 2)
    votes = np.zeros(shape)
    for tracing_index, (_, *chords) in enumerate(np.split(rows, starts[1:])):
        if chords:
            endpoints = np.rint(chords)
            x, y = np.vstack([endpoints[:, :2], endpoints[::-1, 2:]]).T
            votes[polygon(y, x, shape)] += 1 if tracing_index else 1.1
    return (votes > len(starts) / 2).astype(np.uint8)


def _decode_clip(
    name: str, video: Path, rows_by_frame: dict[int, list[list[float]]], frame_count: int | None
) -> Clip:
    decoder = Video(video)
    recording = decoder.recording
    masks = {
        frame: rasterize_tracings(np.array(rows), recording.shape)
        for frame, rows in rows_by_frame.items()
    }
    es, *_, ed = sorted(masks, key=lambda frame: (masks[frame].sum(), -frame))
    all_indices = list(range(recording.declared_frame_count))
    indices = list_frames_between(ed, es, frame_count) if frame_count else all_indices
    frames = list(decoder.decode_frames(set(indices)))
    if max(ed, es) >= min(len(frames), max(indices, default=0) + 1):
        raise InputError(f"{video} has {len(frames)} frames, but frame {max(ed, es)} is traced.")
    ed_index, es_index = (0, frame_count - 1) if frame_count else (ed, es)
    return Clip(
        id=name,
        patient=name,
        frames=np.array([frames[index] for index in indices]),
        masks={ed_index: masks[ed], es_index: masks[es]},
        view="4CH",
        ed=ed_index,
        es=es_index,
        source_numbers=tuple(indices),
        source_length=len(frames),
        warnings=tuple(recording.warnings.values()),
    )
