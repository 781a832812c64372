from itertools import combinations

import numpy as np
import pytest

from osabench.config import load_protocol
from osabench.report.charts import CHARTS
from osabench.report.overlays import CASES, draw_examples
from osabench.report.plotting import apply_style
from support.exam_runs import create_exam_result, create_recall_result
from support.results import create_section


def list_panels(name, results):
    return [panel for panel in CHARTS[name][1](create_section(results)) if panel.series]


def test_recall_levels_are_averaged_over_seeds_in_numeric_order():
    results = [create_recall_result("a", seed, 40 + seed) for seed in range(3)]
    [panel] = list_panels("recall", results)
    assert (panel.x_label, panel.series[0].x, panel.series[0].y) == ("Pairs", [32, 256], [71, 11])
    assert list_panels("levels", results) == []


def test_score_is_plotted_against_state_and_speed():
    protocol = load_protocol("phantom")
    results = [create_exam_result(protocol, m, 0, mean) for m, mean in {"a": 80, "b": 84}.items()]
    [state], [speed, _] = (list_panels(name, results) for name in ("score-state", "accuracy-speed"))
    for result, by_state, by_speed in zip(results, state.series, speed.series, strict=True):
        assert by_state.x == [result.memory.state_bytes / 1024]
        assert by_speed.x == [result.speed.stream_fps]
        assert by_state.y == by_speed.y == [pytest.approx(result.score)]
    assert state.log_ticks == [16, 32, 64, 128, 256]


def test_overlay_titles_of_long_names_do_not_overlap(tmp_path):
    mask = np.eye(16, dtype=np.uint8)
    parts = {"frame": mask, "truth": mask, "prediction": mask, "spacing": [1, 1], "dice": 100}
    np.savez(tmp_path / "a.npz", **{f"{c}_{name}": parts[name] for c in CASES for name in parts})
    with apply_style():
        figure = draw_examples(dict.fromkeys(("gate:width=3" * 9, "b" * 40), tmp_path / "a.npz"))
        figure.draw_without_rendering()
    # A title's box is that of its widest line, so the name is measured apart from the last line.
    boxes = []
    for axes in figure.axes:
        assert figure.bbox.contains(*axes.title.get_window_extent().min)
        assert figure.bbox.contains(*axes.title.get_window_extent().max)
        axes.title.set_text(axes.title.get_text().split("\n")[-1])
        boxes.append(axes.title.get_window_extent())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
