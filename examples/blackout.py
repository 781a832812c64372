"""A plugin with a reader, a track and a metric. docs/plugins.md shows how to run it."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from osabench import Case, Clip, DataSettings, InputError, Metric, Protocol, Stream, hookimpl


def list_npz_cases(settings: DataSettings, directory: Path | None) -> Iterator[Case]:
    """Read SPLIT/PATIENT.npz, with uint8 arrays `frames` and `masks` of shape [T, H, W]."""
    if directory is None:
        raise InputError("The reader npz needs --data DIR.")
    for split in ("train", "val", "test"):
        for path in directory.glob(f"{split}/*.npz"):
            yield Case(path.stem, path.stem, split, partial(decode_npz, path), files=(path,))


def decode_npz(path: Path) -> Clip:
    with np.load(path) as arrays:
        return Clip(path.stem, path.stem, arrays["frames"], dict(enumerate(arrays["masks"])))


def create_blackout(
    clips: Sequence[Clip], protocol: Protocol, rng: np.random.Generator, training: bool
) -> Stream:
    """Show a labelled frame twice, and score it on three black frames, by their distance."""
    index = rng.choice(clips[0].labelled)
    frame, mask = clips[0].frames[index], clips[0].masks[index]
    levels = {2: 1, 3: 2, 4: 3}
    return Stream([frame] * 2 + [0 * frame] * 3, dict.fromkeys(levels, mask), levels=levels)


def compute_area_error(prediction: np.ndarray, truth: np.ndarray, spacing: object) -> float:
    """The absolute error of the area, in percent of the frame."""
    return 100 * abs(prediction.mean() - truth.mean())


@hookimpl
def osabench_readers():
    return {"npz": list_npz_cases}


@hookimpl
def osabench_tracks():
    return {"blackout": create_blackout}


@hookimpl
def osabench_metrics():
    return {"area-error": Metric(compute_area_error, higher_is_better=False)}
