"""The plugin that supplies the built-in readers, tracks and metrics. Each loads on first use."""

from collections.abc import Iterable
from functools import partial
from importlib import import_module
from pathlib import Path

from osabench.core.case import Case, Reader, SkippedCase
from osabench.core.protocol import DataSettings
from osabench.core.scoring import Metric, Track
from osabench.hooks import hookimpl


def _list_cases(
    reader: str, settings: DataSettings, path: Path | None
) -> Iterable[Case | SkippedCase]:
    return import_module(f"osabench.data.readers.{reader}").list_cases(settings, path)


@hookimpl
def osabench_readers() -> dict[str, Reader]:
    names = ("phantom", "camus", "echonet", "acdc", "manifest")
    return {name: partial(_list_cases, name) for name in names}


@hookimpl
def osabench_tracks() -> dict[str, Track]:
    from osabench.data.exam_tracks import EXAM_TRACKS
    from osabench.evaluation.tracks import STRESS_TRACKS

    return EXAM_TRACKS | STRESS_TRACKS


@hookimpl
def osabench_metrics() -> dict[str, Metric]:
    from osabench.evaluation.accuracy import ACCURACY_METRICS

    return ACCURACY_METRICS
