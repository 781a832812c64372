from collections import defaultdict

import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

from osabench import Memory, RecurrentModel
from osabench.core.protocol import TrainSettings
from osabench.registry import Registry
from osabench.training import trainer
from osabench.training.step import TrainingStep
from support import example_memories, files, tiny


class AdditiveMemory(Memory):
    def write(self, state, key, value, context):
        return state + value.mT @ key / key.shape[1]


class RngConsumingMemory(AdditiveMemory):
    def write(self, *arguments):
        torch.rand(7)
        return super().write(*arguments)


class StochasticMemory(AdditiveMemory):
    def __init__(self, dims):
        super().__init__(dims)
        torch.rand(1000)

    def write(self, state, key, value, context):
        return super().write(state, key, torch.dropout(value, 0.5, self.training), context)


class TrainingInterrupt(Exception):
    pass


def interrupt_at_half_budget(budget_fraction):
    if budget_fraction >= 0.5:
        raise TrainingInterrupt


def assert_identical_training(actual, expected):
    assert (actual.losses, actual.data_digest) == (expected.losses, expected.data_digest)
    torch.testing.assert_close(actual.weights, expected.weights, atol=0, rtol=0)


def create_initial_parameters(model):
    return dict(
        model.create_network(tiny.create_protocol(), 0, pretrained=False).named_parameters()
    )


def list_changed_names(before, after):
    return [name for name, tensor in before.items() if not torch.equal(tensor, after[name])]


@pytest.mark.slow
def test_initial_trunk_and_batches_depend_on_seed_but_not_on_model(registry, tmp_path):
    names = ["osa", "baseline", "gdkvm", "framewise", "delta", "osa-no-osu", "osa-no-apfe"]
    models = [*map(registry.resolve_model, names), RecurrentModel("stochastic", StochasticMemory)]
    results = [tiny.train_model(model, tmp_path) for model in models]
    assert len({(result.init_digest, result.data_digest) for result in results}) == 1
    reseeded = tiny.train_model(models[0], tmp_path, seed=1)
    assert reseeded.init_digest != results[0].init_digest
    assert reseeded.data_digest != results[0].data_digest


def test_plugin_rng_use_does_not_affect_dropout_data_or_loss(tmp_path):
    model, overrides = RecurrentModel("model", AdditiveMemory), {"train.dropout": 0.5}
    expected = tiny.train_model(model, tmp_path, overrides)
    actual = tiny.train_model(RecurrentModel("model", RngConsumingMemory), tmp_path, overrides)
    assert_identical_training(actual, expected)
    assert expected.losses != tiny.train_model(model, tmp_path).losses


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_resumed_training_matches_uninterrupted(tmp_path, monkeypatch, caplog, is_corrupt):
    model, overrides = RecurrentModel("stochastic", StochasticMemory), {"budget.steps": 5}
    expected = tiny.train_model(model, tmp_path, overrides)
    monkeypatch.setenv("OSABENCH_CHECKPOINT_SECONDS", "0")
    with pytest.raises(TrainingInterrupt):
        tiny.train_model(model, tmp_path, overrides, progress=interrupt_at_half_budget)
    if is_corrupt:
        files.truncate_file(tmp_path / "checkpoint.safetensors")
    actual = tiny.train_model(model, tmp_path, overrides)
    assert_identical_training(actual, expected)
    assert (actual.resumed == 0) == is_corrupt == ("is corrupt" in caplog.text)


def test_reading_losses_in_blocks_changes_nothing(registry, tmp_path, monkeypatch):
    model, overrides = registry.resolve_model("gdkvm"), {"budget.steps": 5}
    expected = tiny.train_model(model, tmp_path, overrides)
    monkeypatch.setitem(trainer.BLOCK_STEPS, "cpu", 3)
    assert_identical_training(tiny.train_model(model, tmp_path, overrides), expected)


def test_time_budget_is_measured_by_perf_counter(registry, tmp_path, monkeypatch):
    timestamps, fractions = iter(range(1000)), []
    monkeypatch.setattr(trainer, "perf_counter", lambda: next(timestamps))
    model = registry.resolve_model("baseline")
    trained = tiny.train_model(model, tmp_path, {"budget.seconds": 5}, progress=fractions.append)
    assert (trained.steps, trained.seconds, fractions) == (5, 5, [0, 0.2, 0.4, 0.6, 0.8])


@pytest.mark.parametrize(
    ("budget_fraction", "expected"),
    [(0, 0.04), (0.025, 0.28), (0.05, 0.52), (0.1, 1), (0.19, 0.9), (0.55, 0.5), (1, 0)],
)
def test_one_cycle_schedule_values(budget_fraction, expected):
    settings = TrainSettings(schedule="one-cycle")
    assert trainer.compute_lr_factor(settings, budget_fraction) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("schedule", "expected_factors"),
    [("one-cycle", [0.04, 5 / 6, 5 / 9, 5 / 18]), ("constant", [1, 1, 1, 1])],
)
def test_every_parameter_gets_scheduled_lr(
    registry, tmp_path, monkeypatch, schedule, expected_factors
):
    lrs_by_name, run_step = defaultdict(list), TrainingStep.__call__

    def record_and_step(step, inputs):
        names = {parameter: name for name, parameter in step.network.named_parameters()}
        for group in step.optimizer.param_groups:
            for parameter in group["params"]:
                lrs_by_name[names[parameter]].append(group["lr"].item())
        return run_step(step, inputs)

    monkeypatch.setattr(TrainingStep, "__call__", record_and_step)
    model = registry.resolve_model("osa:lr_scale=3")
    overrides = {"train.lr": 0.004, "train.encoder_lr_scale": 0.25, "train.schedule": schedule}
    tiny.train_model(model, tmp_path, overrides | {"budget.steps": 4})
    peak_lrs = {"trunk.encoder.backbone": 0.001, "trunk": 0.004, "enhancer": 0.012, "memory": 0.012}
    for name in create_initial_parameters(model):
        peak_lr = next(lr for prefix, lr in peak_lrs.items() if name.startswith(prefix))
        expected = [peak_lr * factor for factor in expected_factors]
        assert lrs_by_name[name] == pytest.approx(expected), name


def test_precision_sets_convolution_dtype_and_changes_loss_slightly(tmp_path):
    model, losses, dtypes = RecurrentModel("additive", AdditiveMemory), {}, defaultdict(set)

    def record_dtype(layer, inputs, output):
        if isinstance(layer, nn.Conv2d) and output.requires_grad and not output.is_meta:
            dtypes[precision].add(output.dtype)

    with register_module_forward_hook(record_dtype):
        for precision in ("float32", "bfloat16"):
            trained = tiny.train_model(
                model, tmp_path, {"network.precision": precision, "budget.steps": 1}
            )
            losses[trained.precision] = trained.losses[0]
    assert dtypes == {"float32": {torch.float32}, "bfloat16": {torch.bfloat16}}
    assert 1e-6 < abs(losses["bfloat16"] / losses["float32"] - 1) < 0.05


@pytest.mark.parametrize("name", ["heads", "convlstm", "ttt"])
def test_example_memories_train_and_reload(tmp_path, name):
    model = Registry([example_memories.__file__]).resolve_model(name)
    network = model.create_network(tiny.create_protocol(), 0, pretrained=False).eval()
    initial = network.memory.state_dict(prefix="memory.")
    trained = tiny.train_model(model, tmp_path, {"budget.steps": 12})
    assert sum(trained.losses[-3:]) < sum(trained.losses[:3])
    assert list_changed_names(initial, trained.weights) == list(initial)

    network.load_state_dict(trained.weights)
    frames = tiny.load_clips("val")[0].frames
    expected = network(torch.tensor(frames)[:, None] / 255).logits[-1]
    segmenter = model.load(trained.weights, tiny.create_protocol(), tiny.CPU)
    *_, actual = segmenter.stream_frames(frames, chunk_size=1)
    torch.testing.assert_close(actual.scores, expected, atol=1e-3, rtol=1e-3)


def test_zero_lr_scale_freezes_only_plugin_parameters(registry, tmp_path):
    model = registry.resolve_model("gdkvm:lr_scale=0")
    weights = tiny.train_model(model, tmp_path).weights
    changed_names = list_changed_names(create_initial_parameters(model), weights)
    assert {name.split(".")[0] for name in changed_names} == {"trunk"}


def test_activation_checkpointing_changes_no_weight(registry, tmp_path):
    expected, actual = (
        tiny.train_model(
            registry.resolve_model("osa"), tmp_path, {"train.checkpointing": is_enabled}
        )
        for is_enabled in (False, True)
    )
    # Recomputation increments batch norm's counter, which shows that it took effect.
    changed_names = list_changed_names(expected.weights, actual.weights)
    assert {name.rpartition(".")[2] for name in changed_names} == {"num_batches_tracked"}
    assert actual.losses == expected.losses


def test_freeze_stride4_freezes_stem_and_first_stage(registry, tmp_path):
    model = registry.resolve_model("baseline")
    initial = create_initial_parameters(model)
    weights = tiny.train_model(model, tmp_path, {"train.freeze_stride4": True}).weights
    frozen_names = initial.keys() - list_changed_names(initial, weights)
    assert {name.split(".")[3] for name in frozen_names} == {"conv1", "bn1", "layer1"}
