import pytest
import torch
from torch import nn

import osabench
from osabench import Dims, InputError, Memory
from osabench.config import load_protocol
from osabench.data.episodes import EpisodeSampler
from osabench.training.recall import score_episodes, train_track
from osabench.utils.errors import DivergenceError
from support import tiny

OVERRIDES = {"tracks": ["capacity", "retention"], "budget.steps": 20, "recall.episodes": 3}


class ThresholdMemory(Memory):
    """Training raises its decay, and above `limit` its state is NaN."""

    def __init__(self, dims, limit):
        super().__init__(dims)
        self.decay, self.limit = nn.Parameter(torch.tensor(0.1)), limit

    def write(self, state, key, value, context):
        return (self.decay + 0 * (self.limit - self.decay).sqrt()) * state + value.mT @ key


def train_thresholds(limit):
    protocol = load_protocol("recall", {"budget.steps": 4, "recall.rates": [0.01, 0.1, 0.3]})
    candidates = [ThresholdMemory(Dims(), limit) for _ in range(3)]
    return candidates.index(train_track(candidates, "capacity", protocol, 0, tiny.CPU, float))


def test_best_finite_rate_is_selected():
    assert train_thresholds(limit=10) == 2
    assert train_thresholds(limit=0.6) == 1
    with pytest.raises(DivergenceError, match="capacity"):
        train_thresholds(limit=0.1)


def test_delta_rule_learns_to_ignore_distractors():
    protocol = load_protocol("recall", {"budget.steps": 30, "recall.rates": [0.3]})
    memory = osabench.create_memory("gated-deltanet")
    episodes = EpisodeSampler(Dims(), 2, "test").draw_episodes("retention", 32)
    assert score_episodes(memory, episodes, tiny.CPU).mean() < 10
    train_track([memory], "retention", protocol, 0, tiny.CPU, float)
    assert score_episodes(memory, episodes, tiny.CPU).mean() > 50


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("recall", {"train.lr": 0.1}),
        ("recall", {"budget.seconds": 10}),
        ("recall", {"data.size": 128}),
        ("phantom", {"recall.episodes": 4}),
    ],
)
def test_setting_without_effect_is_an_error(name, overrides):
    with pytest.raises(InputError, match=f"{next(iter(overrides))} has no effect"):
        load_protocol(name, overrides)


@pytest.mark.slow
def test_run_gives_results_and_verdicts_like_any_protocol(tmp_path):
    plugin = tiny.ROOT / "examples/momentum.py"
    options = {"overrides": OVERRIDES, "out": tmp_path, "plugins": plugin, "device": "cpu"}
    comparison = osabench.run("baseline,momentum,previous-frame", "recall", seeds=2, **options)
    result = comparison.results[0]
    assert (result.accuracy, result.stress, result.speed) == (None, None, None)
    assert (result.memory.state_bytes, len(result.patients)) == (4 * 256 * 64, 3)
    expected = {str(P): 100 * 64 / (63 + P) for P in (32, 64, 256)}
    assert result.levels["capacity"] == pytest.approx(expected, abs=2)
    assert comparison.results[3].patients == result.patients
    verdicts = comparison.verdicts.filter(metric="capacity", model="baseline")
    assert verdicts.filter(other_model="previous-frame")["verdict"].item() == "better"
    report = comparison.report.with_name("README.md").read_text()
    assert "--protocol recall --set" in report and "score-state.png" in report
    with pytest.raises(InputError, match="no network"):
        osabench.evaluate(comparison.runs[0].path)
    with pytest.raises(InputError, match="Did you mean recency"):
        osabench.run("baseline", "recall", **options | {"overrides": {"tracks": ["recncy"]}})
