"""From an evaluation's rows to a result. Scores are averaged by patient, then over patients."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Any

import numpy as np

from osabench.evaluation.accuracy import ACCURACY_METRICS
from osabench.evaluation.measurements import Measurements, Row
from osabench.evaluation.tracks import STRESS_TRACKS
from osabench.metrics import agreement
from osabench.metrics.spectrum import summarize_singular_values
from osabench.results.curves import downsample_curve
from osabench.results.schema import Accuracy, Patient, Spectrum, Stress


def get_result_fields(evaluation: Measurements) -> dict[str, Any]:
    protocol, track_rows = evaluation.protocol, evaluation.track_rows
    patients = _summarize_patients(evaluation)
    accuracy = _summarize_accuracy(evaluation, patients.values())
    tracks, levels = {}, {}
    for name in evaluation.track_names:
        rows = [row for row in track_rows if row["track"] == name]
        if (score := _average_over_patients(rows, "dice")) is None:
            raise ValueError(f"the track {name} has no mask for any step of its streams")
        tracks[name] = score
        if names := sorted({row["level"] for row in rows if "level" in row}):
            levels[name] = {str(n): _average_over_patients(rows, "dice", level=n) for n in names}
    stress = {
        f"{name}_dice": _average_over_patients(evaluation.stress_rows, "dice", track=name)
        for name in STRESS_TRACKS
    }
    return {
        "score": fmean(tracks.values()) if tracks else accuracy.dice,
        "tracks": tracks,
        "levels": levels,
        "metrics": {n: _average_over_patients(evaluation.clear_rows, n) for n in protocol.metrics},
        "accuracy": accuracy,
        "stress": Stress(**stress),
        "spectrum": _summarize_spectrum(evaluation),
        "patients": patients,
        "curves": _create_curves(evaluation),
    }


def list_spectrum_rows(evaluation: Measurements) -> list[Row]:
    """Average the spectrum over clips and heads, for each track and step."""
    rows = []
    for (track, step), sigmas in sorted(evaluation.singular_values.items()):
        spectrum = summarize_singular_values(np.array(sigmas))._asdict()
        means = {name: float(values.mean()) for name, values in spectrum.items()}
        rows.append({"track": track, "moment": step} | means)
    return rows


def _summarize_patients(evaluation: Measurements) -> dict[str, Patient]:
    protocol, clear_rows = evaluation.protocol, evaluation.clear_rows
    metrics = {name: _average_by(clear_rows, name) for name in ("dice", "hd95", *protocol.metrics)}
    tracks = {
        n: _average_by(evaluation.track_rows, "dice", track=n) for n in evaluation.track_names
    }
    shadow = _average_by(evaluation.stress_rows, "dice", track="shadow")
    patients = {}
    for id, row in evaluation.patient_rows.items():
        track_scores = {name: scores[id] for name, scores in tracks.items() if id in scores}
        headline = track_scores.values() if tracks else [metrics["dice"][id]]
        patients[id] = Patient(
            **row,
            score=fmean(headline) if len(track_scores) == len(protocol.tracks) else None,
            tracks=track_scores,
            metrics={name: metrics[name][id] for name in protocol.metrics},
            dice=metrics["dice"][id],
            hd95=metrics["hd95"][id],
            shadow_dice=shadow.get(id),
        )
    return patients


def _summarize_accuracy(evaluation: Measurements, patients: Iterable[Patient]) -> Accuracy:
    rows = evaluation.clear_rows
    fields: Row = {name: _average_over_patients(rows, name) for name in ACCURACY_METRICS}
    if pairs := [(p.ef_predicted, p.ef_true) for p in patients if p.ef_true is not None]:
        ef_agreement = agreement(*zip(*pairs, strict=True))
        fields |= {f"ef_{name}": value for name, value in ef_agreement._asdict().items()}
        fields["ef_method"] = ", ".join(sorted(evaluation.ef_methods))
    if evaluation.protocol.data.reader == "echonet":
        fields["dice_pooled"] = _pool_dice(rows)
    return Accuracy(
        **fields,
        dice_ed=_average_over_patients(rows, "dice", phase="ED"),
        dice_es=_average_over_patients(rows, "dice", phase="ES"),
        dice_by_structure={
            name: _average_over_patients(rows, "dice", structure=name) or 0
            for name in evaluation.protocol.data.structures
        },
        unit="mm" if evaluation.is_calibrated else "px",
        empty=sum(row["empty"] for row in rows),
        temporal_error=_average_over_patients(evaluation.temporal_rows, "error"),
    )


def _pool_dice(rows: list[Row]) -> float:
    """Return the Dice of all the frames' pixels together, which EchoNet-Dynamic's paper reports."""
    sizes = [row["predicted_pixels"] + row["true_pixels"] for row in rows]
    return min(fmean([row["dice"] for row in rows], sizes), 100)


def _summarize_spectrum(evaluation: Measurements) -> Spectrum | None:
    if not (sigmas := evaluation.singular_values):
        return None
    steps = summarize_singular_values(np.concatenate(list(sigmas.values())))
    return Spectrum(
        collapse_rate=100 * steps.collapsed.mean(),
        orth_error=steps.orth_error.mean(),
        sv_mean=steps.sv_mean.mean(),
        sv_var=steps.sv_var.mean(),
        sv_ratio=np.median(steps.sv_ratio),
        effective_rank=steps.effective_rank.mean(),
    )


def _create_curves(evaluation: Measurements) -> dict[str, list[tuple[float, float]]]:
    rows = list_spectrum_rows(evaluation)
    rows = [row for row in rows if row["track"] == "long"] or rows
    curves = {
        name: downsample_curve([(row["moment"] + 1, row[name]) for row in rows])
        for name in ("sv_min", "sv_median", "sv_max")
    }
    long_dice = _average_by(evaluation.stress_rows, "dice", key="moment", track="long")
    curves["long_dice"] = downsample_curve(sorted((s + 1, d) for s, d in long_dice.items()), 15)
    for track in evaluation.protocol.tracks:
        rows = [
            r for r in evaluation.track_rows if r["track"] == track and "since_view_change" in r
        ]
        curves[f"since_view_change/{track}"] = downsample_curve(
            [
                (distance, _average_over_patients(rows, "dice", since_view_change=distance) or 0)
                for distance in sorted({row["since_view_change"] for row in rows})
            ]
        )
    return {name: curve for name, curve in curves.items() if curve}


def _average_by(
    rows: list[Row], column: str, key: str = "patient", **where: Any
) -> dict[Any, float]:
    groups = defaultdict(list)
    for row in rows:
        if where.items() <= row.items():
            groups[row[key]].append(row[column])
    return {group: fmean(values) for group, values in groups.items()}


def _average_over_patients(rows: list[Row], column: str, **where: Any) -> float | None:
    by_patient = _average_by(rows, column, "patient", **where)
    return fmean(by_patient.values()) if by_patient else None
