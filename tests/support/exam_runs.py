"""Exam and recall runs with synthetic scores. Their stored streams are the phantom's."""

from statistics import fmean

import numpy as np

from osabench.config import get_settings, load_protocol
from osabench.data.dataset import open_dataset
from osabench.evaluation.stored_streams import record_streams
from osabench.registry import Registry
from osabench.results.schema import Patient
from osabench.results.streams import STREAMS_FILE, Prediction, StoredStream, encode_streams
from support.results import create_result
from support.segmenters import Threshold


def record_footage(protocol):
    clips = open_dataset(protocol.data, None, ["test"]).splits["test"]
    segmenter = Threshold(protocol.data.size)
    return [stream.footage for stream in record_streams(Registry(), segmenter, clips, protocol)]


def create_exam_result(protocol, model, seed, mean, patient_count=12):
    rng = np.random.default_rng([seed, *model.encode()])
    base = create_result(model, seed, overrides=get_settings(protocol))
    table = mean + rng.normal(0, 0.3, (patient_count, len(protocol.tracks)))
    patients = {
        f"p{index}": base.patients[f"p{index % 12}"].model_copy(
            update={"score": fmean(row), "tracks": dict(zip(protocol.tracks, row, strict=True))}
        )
        for index, row in enumerate(table.tolist())
    }
    curve = [(step, mean - step + rng.normal(0, 0.3)) for step in range(1, 9)]
    losses = [(step, 2 / step**0.5 + rng.uniform(0, 0.1)) for step in range(1, 61)]
    dice, size = fmean(patient.dice for patient in patients.values()), int(mean) % 5
    return base.replace(
        score=float(table.mean()),
        tracks=dict(zip(protocol.tracks, table.mean(0).tolist(), strict=True)),
        levels={track: {str(x): y for x, y in curve} for track in protocol.tracks},
        patients=patients,
        accuracy=base.accuracy.model_copy(update={"dice": dice}),
        speed=base.speed.model_copy(update={"stream_fps": 125.0 - 10 * size}),
        memory=base.memory.model_copy(update={"state_bytes": 2 ** (14 + size)}),
        curves=base.curves
        | {"loss": losses, "validation_loss": losses[7::7]}
        | {f"since_view_change/{protocol.tracks[-1]}": curve},
    )


def create_recall_result(model, seed, score):
    base = create_result(model, seed, overrides=get_settings(load_protocol("recall")))
    scores = {"score": score, "tracks": {"capacity": score}}
    return base.replace(
        **scores,
        levels={"capacity": {"256": score - 30, "32": score + 30}},
        patients={f"episode{index}": Patient(**scores) for index in range(2)},
        **dict.fromkeys(["accuracy", "stress", "speed", "spectrum"]),
        curves={},
    )


def create_prediction(footage, mean, rng):
    """The outlines are the true ones, one frame late."""
    count = len(footage.outlines)
    dice, rank, *gates = rng.normal([mean, 40, 0.9, 0.3], [1, 1, 0.01, 0.01], (count, 4)).T
    return Prediction(
        score=dice[footage.scored_steps].mean().round(2),
        outlines=["", *footage.outlines[:-1]],
        dice=dice.round(2).tolist(),
        effective_rank=rank.round(2).tolist(),
        diagnostics=dict(zip(["alpha", "beta"], np.round(gates, 4).tolist(), strict=True)),
    )


def write_exam_runs(directory, protocol, means, seed_count=3, patient_count=12):
    """Write `directory`/MODEL_INDEX-SEED for each model in `means`."""
    footages, rng = record_footage(protocol), np.random.default_rng(0)
    for index, (model, mean) in enumerate(means.items()):
        for seed in range(seed_count):
            path = directory / f"{index}-{seed}"
            create_exam_result(protocol, model, seed, mean, patient_count).save(
                path / "result.json"
            )
            streams = [
                StoredStream(footage=footage, prediction=create_prediction(footage, mean, rng))
                for footage in footages
            ]
            (path / STREAMS_FILE).write_bytes(encode_streams(streams))
