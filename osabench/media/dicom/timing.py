"""The frame rate and timestamps, from whichever attributes state them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime

import numpy as np
from pydicom.valuerep import DT, TM

from osabench.media.dicom.frames import Frame, collect_numbers
from osabench.media.timing import compute_frame_rate, normalize_times

SECONDS_PER_UNIT = {
    "TemporalPositionTimeOffset": 1,
    "NominalCardiacTriggerDelayTime": 1e-3,
    "ActualCardiacTriggerDelayTime": 1e-3,
    "TriggerTime": 1e-3,
    "FrameReferenceTime": 1e-3,
}
CLOCK_KEYWORDS = [
    "FrameReferenceDateTime",
    "FrameAcquisitionDateTime",
    "AcquisitionDateTime",
    "AcquisitionTime",
    "ContentTime",
]


def read_timing(frames: Sequence[Frame]) -> tuple[float | None, list[float]]:
    """Return the frame rate, and the frames' times if they are stated one by one."""
    for timing in _generate_candidates(frames):
        if isinstance(timing, np.ndarray):
            if len(times := normalize_times(timing)) == len(frames):
                return compute_frame_rate(times), times
        elif timing > 0:
            return timing, []
    return None, []


def _generate_candidates(frames: Sequence[Frame]) -> Iterator[float | np.ndarray]:
    """Yield frame rates or times in seconds, of the acquisition first and of playback last."""
    first, frame_count = frames[0], len(frames)

    def divide(numerator: float, keyword: str) -> float:
        return numerator / denominator if (denominator := first.get_number(keyword)) > 0 else 0

    # The first element of the vector is 0, and some writers omit it.
    intervals = first.get_numbers("FrameTimeVector")[1 - frame_count :]
    if first.get_value("FrameIncrementPointer") == "FrameTime":
        yield divide(1000, "FrameTime")
    yield np.cumsum([0, *intervals]) / 1000
    yield divide(1000, "FrameTime")
    for keyword, seconds in SECONDS_PER_UNIT.items():
        if (times := collect_numbers(frames, keyword)) is not None:
            yield times[:, 0] * seconds
    yield first.get_number("CineRate")
    yield divide(1000, "ActualFrameDuration")
    yield divide(1000, "TemporalResolution")
    beat_rates = divide(1000, "RRIntervalTimeNominal"), divide(1000, "NominalInterval")
    beat_rate = next(filter(None, beat_rates), first.get_number("HeartRate") / 60)
    beat_rate = beat_rate or divide(1000, "CardiacRRIntervalSpecified")
    percentages = collect_numbers(frames, "NominalPercentageOfCardiacPhase")
    if beat_rate and percentages is not None:
        yield percentages[:, 0] / 100 / beat_rate
    yield beat_rate * first.get_number("CardiacNumberOfImages")
    for keyword in CLOCK_KEYWORDS:
        yield _read_clock_seconds(frames, keyword)
    yield divide(frame_count, "EffectiveDuration")
    yield first.get_number("RecommendedDisplayFrameRate")
    yield first.get_number("RecommendedDisplayFrameRateInFloat")
    yield divide(1000, "FrameAcquisitionDuration")


def _read_clock_seconds(frames: Sequence[Frame], keyword: str) -> np.ndarray:
    """Return the seconds since the first frame, or no values unless all frames have `keyword`."""
    with suppress(TypeError, ValueError):
        texts = (frame.get_value(keyword) for frame in frames)
        clocks = [
            DT(text) if keyword.endswith("DateTime") else datetime.combine(date.min, TM(text))
            for text in texts
        ]
        return np.array([(clock - clocks[0]).total_seconds() for clock in clocks])
    return np.zeros(0)
