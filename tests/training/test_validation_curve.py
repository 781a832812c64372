from dataclasses import replace

import pytest
import torch

from osabench import Memory, RecurrentModel, Training
from osabench.training import trainer
from support import tiny


class StatefulMemory(Memory):
    """Draws random numbers and changes a buffer, in either mode."""

    def __init__(self, dims):
        super().__init__(dims)
        self.register_buffer("write_count", torch.zeros(()))

    def write(self, state, key, value, context):
        self.write_count += 1
        return torch.rand(()) * state + value.mT @ key / self.write_count.item()


@pytest.fixture
def training(tmp_path):
    protocol = tiny.create_protocol({"budget.steps": 4, "train.dropout": 0.3})
    clips = tiny.load_clips("train"), tiny.load_clips("val")
    return Training(protocol, *clips, 0, tiny.CPU, tmp_path / "checkpoint", lambda fraction: None)


def test_validation_changes_neither_weights_nor_random_state(training):
    model = RecurrentModel("stateful", StatefulMemory)
    expected, expected_rng = model.train(replace(training, val=[])), torch.get_rng_state()
    actual = model.train(training)
    assert torch.equal(torch.get_rng_state(), expected_rng)
    torch.testing.assert_close(actual.weights, expected.weights, rtol=0, atol=0)
    assert (actual.losses, expected.validation_losses) == (expected.losses, [])
    assert [step for step, _ in actual.validation_losses] == [1, 2, 3, 4]


def test_validation_is_off_the_clock_and_logged(registry, training, monkeypatch):
    clock, logged = [0], []

    def validate_slowly(*arguments):
        clock[0] += 100
        return 0.5

    monkeypatch.setattr(trainer, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(trainer, "compute_validation_loss", validate_slowly)
    training = replace(training, log_scalar=lambda *entry: logged.append(entry))
    trained = registry.resolve_model("baseline").train(training)
    assert (trained.seconds, clock) == (0, [400])
    assert logged[:2] == [("loss/train", trained.losses[0], 1), ("loss/validation", 0.5, 1)]


def test_validation_loss_depends_on_validation_clips(registry, training):
    model = registry.resolve_model("baseline")
    first, second = (model.train(replace(training, val=[clip])) for clip in training.val)
    assert first.losses == second.losses
    assert first.validation_losses != second.validation_losses
