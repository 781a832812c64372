import base64
import io
import re
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from osabench import Memory, RecurrentModel
from osabench.config import load_protocol
from osabench.evaluation.aggregation import get_result_fields
from osabench.evaluation.evaluator import Evaluation
from osabench.evaluation.mask_archive import MaskArchive
from osabench.evaluation.outlines import trace_outlines
from osabench.evaluation.requests import generate_requests
from osabench.evaluation.stored_streams import record_streams
from osabench.metrics import dice
from osabench.results.streams import OUTLINE_SIZE
from support import tiny
from support.segmenters import FirstFrame, Threshold

PROTOCOL = load_protocol("phantom", tiny.EXAM_SETTINGS | {"tracks": ["occlusion", "revisit"]})


class CountingMemory(Memory):
    """After n frames, the state has n equal singular values."""

    def write(self, state, key, value, context):
        count = int(state[0].sum()) + 1
        return (torch.eye(*state.shape[1:]) * (torch.arange(self.dims.key) < count)).expand_as(
            state
        )

    def compute_diagnostics(self, state, key, value, context):
        return {"count": state.sum((1, 2))}


class UnbatchedDiagnostics(CountingMemory):
    def compute_diagnostics(self, state, key, value, context):
        return {"count": state.sum()}


def fill_outline(outline, size):
    image = Image.new("L", (OUTLINE_SIZE, OUTLINE_SIZE))
    for polygon in outline.split("z")[:-1]:
        points = np.array(re.findall(r"-?\d+", polygon), int).reshape(-1, 2).cumsum(0)
        ImageDraw.Draw(image).polygon(points.ravel().tolist(), 255)
    return np.asarray(image.resize((size, size), Image.Resampling.BOX)) > 127


def list_requests(registry, clips):
    patients = generate_requests(registry, clips, PROTOCOL)
    return [request for requests in patients for request in requests if request.kind == "listed"]


@pytest.fixture(scope="module")
def clips():
    return tiny.load_clips("test")


def test_outline_encloses_each_structure_and_closes_at_border():
    mask = torch.zeros(96, 96, dtype=torch.long)
    mask[10:40, 20:30], mask[60:, 50:] = 1, 2
    outline = trace_outlines(torch.nn.functional.one_hot(mask).permute(2, 0, 1))
    assert outline.count("z") == 2
    assert dice(fill_outline(outline, 96), mask.numpy() > 0) > 97
    assert trace_outlines(torch.stack([torch.ones(8, 8), torch.zeros(8, 8)])) == ""


def test_stored_streams_agree_with_scoring(registry, clips):
    segmenter = FirstFrame(64)
    rows = Evaluation(registry, segmenter, clips, PROTOCOL, print).track_rows
    stored = record_streams(registry, segmenter, clips, PROTOCOL)
    for (_, footage), (_, prediction) in stored:
        own = [row for row in rows if (row["track"], row["clip"]) == (footage.track, footage.clip)]
        assert footage.scored_steps == [row["moment"] for row in own]
        expected = [row["dice"] for row in own]
        actual = [prediction.dice[step] for step in footage.scored_steps]
        assert [*actual, prediction.score] == pytest.approx([*expected, np.mean(expected)], 1e-3)
    assert len(stored) == 2 * len(clips)


def test_footage_shows_frames_truth_shadows_and_view_changes(registry, clips):
    occlusion, revisit, *_ = record_streams(registry, Threshold(64), clips, PROTOCOL)
    footage, [stream] = occlusion.footage, list_requests(registry, clips)[0].streams
    image = np.asarray(Image.open(io.BytesIO(base64.b64decode(footage.image))), float)
    assert np.abs(image - np.concatenate(stream.frames)).mean() < 4
    truth = stream.masks[5]
    assert dice(fill_outline(footage.outlines[5], len(truth)), truth) > 95
    assert all(footage.outlines)
    assert (footage.shadowed_steps, footage.view_changes) == (list(range(4, 12)), [])
    assert revisit.footage.view_changes[0] == 4
    assert all(step % 2 == 0 for step in revisit.footage.view_changes)


def test_rank_and_diagnostics_follow_the_state(registry, clips):
    segmenter = RecurrentModel("count", CountingMemory).create_untrained(PROTOCOL, tiny.CPU)
    prediction = record_streams(registry, segmenter, clips[:2], PROTOCOL)[0].prediction
    assert prediction.effective_rank == list(range(1, 13))
    assert prediction.diagnostics == {"count": list(range(12))}


def test_invalid_diagnostics_are_omitted_with_warning(registry, clips):
    segmenter = RecurrentModel("bad", UnbatchedDiagnostics).create_untrained(PROTOCOL, tiny.CPU)
    with pytest.warns(UserWarning, match=r"shape \[B\]"):
        stored = record_streams(registry, segmenter, clips[:1], PROTOCOL)
    assert stored[0].prediction.diagnostics == {}


def test_curve_averages_by_frames_since_view_change(registry, clips):
    evaluation = Evaluation(registry, Threshold(64), clips[:1], PROTOCOL, print)
    changes = list_requests(registry, clips[:1])[1].streams[0].view_changes
    scores = {r["moment"]: r["dice"] for r in evaluation.track_rows if r["track"] == "revisit"}
    expected = {}
    for start, end in pairwise([*changes, 16]):
        for step in scores.keys() & range(start, end):
            expected.setdefault(step - start, []).append(scores[step])
    curves = get_result_fields(evaluation)["curves"]
    means = {distance: np.mean(values) for distance, values in expected.items()}
    assert dict(curves["since_view_change/revisit"]) == pytest.approx(means, 1e-4)
    assert "since_view_change/occlusion" not in curves


def test_mask_archive_has_every_scored_prediction(registry, clips):
    archive, segmenter, clip = MaskArchive(), Threshold(64), clips[0]
    evaluation = Evaluation(registry, segmenter, [clip], PROTOCOL, print, archive)
    masks = np.load(io.BytesIO(archive.encode()))
    rows = evaluation.track_rows + evaluation.stress_rows
    expected = {f"{row['track']}/{clip.id}/{row['moment']}" for row in rows}
    assert set(masks) == expected | {f"clear/{clip.id}/{n}" for n in clip.source_numbers}
    for row in evaluation.clear_rows:
        truth = clip.masks[clip.source_numbers.index(row["frame"])]
        assert dice(masks[f"clear/{clip.id}/{row['frame']}"], truth) == row["dice"]
