"""Areas, volumes, beats and ejection fraction from a clip's masks."""

from collections import Counter
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from osabench.clinical import plausibility
from osabench.clinical.beats import Beat, find_area_jumps, find_beats
from osabench.clinical.plausibility import NO_VENTRICLE, Shape
from osabench.core.clip import Pixels
from osabench.metrics.components import extract_main_component
from osabench.metrics.disks import measure_component_disks
from osabench.metrics.ejection import compute_volume


class Measurement(NamedTuple):
    """One frame's ventricle. `rejection` is the reason why it is implausible, or None."""

    shape: Shape = Shape()
    volume: float = 0
    grey_level_change: float = 0
    rejection: str | None = None


class Findings:
    """Measures masks one at a time, in order, and stores only scalars for each.

    With `by_disks`, for long-axis views, EF comes from volumes. Otherwise it comes from areas.
    """

    def __init__(
        self,
        spacing: tuple[float, float] | None,
        fps: float | None,
        by_disks: bool,
        pixel_aspect_ratio: float = 1,
    ) -> None:
        self.spacing, self.fps, self.by_disks = spacing, fps, by_disks
        self._relative_spacing = np.array(spacing or (1, pixel_aspect_ratio), float)
        self._measurements: list[Measurement] = []
        self._times: list[float] = []
        self._motion = plausibility.MotionTracker()

    def add_frame(self, frame: Pixels, ventricle: np.ndarray, seconds: float | None = None) -> None:
        """`seconds` is the frame's time, by default its index over `fps`."""
        if self.fps:
            self._times.append(len(self._times) / self.fps if seconds is None else seconds)
        self._measurements.append(self._measure_frame(frame, ventricle))

    def get_rows(self) -> list[dict[str, Any]]:
        rejections = self._get_rejections()
        beats, clip_rejection = self._select_beats(rejections)
        phases = {ed: "ED" for ed, _ in beats} | {es: "ES" for _, es in beats}
        return [
            {
                "frame": index,
                "seconds": self._times[index] if self.fps else None,
                "area_px": shape.area,
                "area_cm2": self._convert_to_cm2(shape.area),
                "volume_ml": None if rejection or clip_rejection else self._convert_to_ml(volume),
                "phase": phases.get(index),
                "rejection": rejection,
            }
            for index, ((shape, volume, *_), rejection) in enumerate(
                zip(self._measurements, rejections, strict=True)
            )
        ]

    def summarize(self) -> dict[str, Any]:
        rejections = self._get_rejections()
        selected, rejection = self._select_beats(rejections)
        beats: list[dict[str, Any]] = [
            {
                "ed": ed,
                "es": es,
                "ef": 100 * (1 - self._get_size(es) / self._get_size(ed)),
                "edv_ml": self._convert_to_ml(self._measurements[ed].volume),
                "esv_ml": self._convert_to_ml(self._measurements[es].volume),
            }
            for ed, es in selected
        ]
        if rejection == NO_VENTRICLE:
            cause = "No ventricle was found"
        elif rejection:
            cause = f"The masks are not a plausible ventricle ({rejection})"
        else:
            cause = "No whole beat was found"
            if rejected_count := sum(map(bool, rejections)):
                cause += f" ({rejected_count} of {len(rejections)} masks are implausible)"
        return {
            "frames": len(self._measurements),
            "fps": self.fps,
            "spacing": self.spacing,
            "ef": fmean(beat["ef"] for beat in beats) if beats else None,
            "ef_method": "single-plane" if self.by_disks else "area",
            "beats": beats,
            "note": None if beats else f"{cause}, so there is no EF.",
        }

    def _measure_frame(self, frame: Pixels, ventricle: np.ndarray) -> Measurement:
        # A model trained with shadows also predicts a ventricle on a constant frame.
        if not ventricle.any() or frame.min() == frame.max():
            return Measurement(rejection=NO_VENTRICLE)
        component = extract_main_component(ventricle, self._relative_spacing)
        mask, shape = plausibility.measure_shape(ventricle, component)
        if rejection := plausibility.check_shape(shape):
            return Measurement(shape, rejection=rejection)
        volume = compute_volume([measure_component_disks(component)]) if self.by_disks else 0
        if rejection := plausibility.check_physical_size(
            self._convert_to_cm2(shape.area), self._convert_to_ml(volume)
        ):
            return Measurement(shape, rejection=rejection)
        return Measurement(shape, volume, *self._motion.update(frame, mask))

    def _get_rejections(self) -> list[str | None]:
        """Return each frame's rejection, including those that depend on later frames."""
        rejections = [measurement.rejection for measurement in self._measurements]
        for index in np.flatnonzero(find_area_jumps(self._get_areas(rejections))):
            rejections[index] = plausibility.DISCONTINUOUS
        return rejections

    def _get_areas(self, rejections: list[str | None]) -> np.ndarray:
        """Return each frame's area, or 0 if it is rejected."""
        areas = [measurement.shape.area for measurement in self._measurements]
        return np.where(list(map(bool, rejections)), 0, areas)

    def _select_beats(self, rejections: list[str | None]) -> tuple[list[Beat], str | None]:
        """Return the plausible beats, and the reason if the entire clip is rejected."""
        measurements = self._measurements
        candidates = {
            Beat(ed, es): plausibility.check_contraction(
                measurements[ed].shape,
                measurements[es].shape,
                self._convert_to_ml(measurements[ed].volume),
                fmean(
                    measurement.grey_level_change for measurement in measurements[ed + 1 : es + 1]
                ),
            )
            for ed, es in find_beats(self._get_areas(rejections), self.fps, self._times)
            if self._get_size(ed) > self._get_size(es)
        }
        beats = [beat for beat, rejection in candidates.items() if not rejection]
        # With no beat to confirm a ventricle, fewer rejected frames suffice to reject the clip.
        reason = _find_main_reason(rejections, 0.5 if beats else 0.25)
        reason = reason or _find_main_reason(list(candidates.values()), 0.5)
        return [] if reason else beats, reason

    def _get_size(self, index: int) -> float:
        measurement = self._measurements[index]
        return measurement.volume if self.by_disks else measurement.shape.area

    def _convert_to_cm2(self, area: int) -> float | None:
        return area * self.spacing[0] * self.spacing[1] / 100 if self.spacing else None

    def _convert_to_ml(self, volume: float) -> float | None:
        return volume if self.spacing and self.by_disks else None


def _find_main_reason(rejections: list[str | None], max_fraction: float) -> str | None:
    """Return the most common reason if more than `max_fraction` of the items have one."""
    counts = Counter(filter(None, rejections))
    return counts.most_common(1)[0][0] if counts.total() > max_fraction * len(rejections) else None
