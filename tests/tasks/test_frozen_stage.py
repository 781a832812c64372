import shutil
from itertools import islice

import numpy as np
import pytest
import torch

import osabench
from osabench import InputError, Training, labelled_frames
from osabench.config import get_settings, load_protocol
from osabench.data.feature_cache import evict_entries
from osabench.report.builder import build_tables
from osabench.report.renderers.terminal import print_tables
from osabench.results.storage import load_result
from osabench.utils.weights import load_tensors
from support import tiny
from support.results import FIXTURES, create_section

SETTINGS = tiny.EXAM_SETTINGS | {
    "frozen.steps": 40,
    "frozen.lr": 5e-3,
    "budget.steps": 25,
    "frozen.streams": 8,
}
TRACKS = ["occlusion", "long-occlusion", "drift", "switch", "revisit"]
FROZEN_PREFIXES = ("trunk.encoder.", "trunk.decoder.stride4.skip.", "trunk.decoder.stride8.skip.")


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    out = tmp_path_factory.mktemp("exam")
    return osabench.run("osa,previous-frame", overrides=SETTINGS, out=out, device="cpu")


def create_training(registry, overrides):
    protocol = load_protocol("phantom", tiny.EXAM_SETTINGS | overrides)
    tracks = [registry.resolve_component("track", name) for name in protocol.train.tracks]
    return Training(protocol, tiny.load_clips("train"), [], 0, tiny.CPU, None, print, tracks)


@pytest.mark.slow
def test_result_has_score_and_every_other_field(exam):
    result = exam.results[0]
    assert list(result.tracks) == TRACKS
    assert result.score == pytest.approx(np.mean(list(result.tracks.values())))
    assert list(result.levels["long-occlusion"]) == list(map(str, range(41, 49)))
    assert None not in [
        *dict(result.stress).values(),
        result.spectrum,
        result.speed,
        *(value for name, value in result.memory if "reserved" not in name),
    ]
    assert result.train.shared_seconds == exam.results[1].train.shared_seconds > 0


@pytest.mark.slow
def test_models_share_encoder_and_train_the_rest(exam):
    first, second = (load_tensors(run.path / "weights.safetensors") for run in exam.runs)
    names = [name for name in first if name.startswith("trunk.") and name.endswith("weight")]
    shared = {name for name in names if torch.equal(first[name], second[name])}
    assert shared == {name for name in names if name.startswith(FROZEN_PREFIXES)}
    assert len({(r.train.init_digest, r.train.data_digest) for r in exam.results}) == 1


@pytest.mark.slow
def test_cached_features_give_scores_of_whole_network(exam, tmp_path, no_report):
    cached = exam.results[0]
    [whole] = osabench.evaluate(exam.runs[0].path, out=tmp_path, device="cpu").results
    assert cached.accuracy.dice > 50
    assert whole.tracks == pytest.approx(cached.tracks, abs=0.05)
    assert whole.stress.model_dump() == pytest.approx(cached.stress.model_dump(), abs=0.05)
    assert whole.accuracy.dice == pytest.approx(cached.accuracy.dice, abs=0.05)


@pytest.mark.slow
def test_run_alone_with_cleared_cache_gives_same_scores(exam, tmp_path, no_report):
    shutil.copytree(exam.runs[0].path.parents[1] / ".encoders", tmp_path / ".encoders")
    evict_entries(0)
    models = "osa,saab:passes=1:rounds=2"
    alone, saab = osabench.run(models, overrides=SETTINGS, out=tmp_path, device="cpu").results
    assert alone.patients == exam.results[0].patients
    assert alone.provenance.encoder_digest == exam.results[0].provenance.encoder_digest
    assert list(create_section([alone, saab]).comparisons["drift"].scores) == models.split(",")


@pytest.mark.slow
def test_first_table_is_score_and_fits_100_columns(exam, capsys):
    results = [r.replace(seed=seed) for r in exam.results for seed in (0, 1)]
    print_tables(build_tables(create_section(results))[:1])
    lines = capsys.readouterr().out.strip().splitlines()
    assert lines[1].split() == ["Model", "Score", "vs", "leader", *TRACKS]
    assert max(map(len, lines)) <= 100
    exam.show()
    output = capsys.readouterr().out
    assert (output.count("--seeds 3"), output.count("exclude the frozen encoder")) == (1, 2)


def test_labelled_frames_come_from_streams(registry):
    training = create_training(registry, {})
    expected, coverage = tiny.render_batch(tiny.draw_batch(training), training)
    frames, masks = zip(*islice(labelled_frames(training), 12), strict=True)
    np.testing.assert_allclose(np.stack(frames), 255 * expected.flatten(0, 1), atol=0.5)
    np.testing.assert_array_equal(masks, coverage[:, 0] > 0.5)


@pytest.mark.parametrize(
    "override",
    [{"train.window": 7}, {"train.shadows": False}, {"train.encoder": "joint", "augment.fade": 1}]
    + [{f"augment.{name}": 0.05} for name in ("rotate", "scale", "shift", "skew", "gain", "gamma")],
    ids=str,
)
def test_setting_changes_training_streams(registry, override):
    trainings = (create_training(registry, overrides) for overrides in ({}, override))
    default, changed = (tiny.render_batch(tiny.draw_batch(t, 0, 0.5), t)[0] for t in trainings)
    assert not np.array_equal(default, changed)


@pytest.mark.parametrize(
    ("name", "override"),
    [("phantom", {"augment.fade": 0.3}), ("camus", {"train.encoder": "frozen"})],
)
def test_setting_without_effect_is_refused(name, override):
    with pytest.raises(InputError, match=r"train\.encoder=joint"):
        load_protocol(name, override)


def test_stored_protocol_keeps_its_meaning():
    directory = FIXTURES / "released/d6afe9a/osa"
    protocol = load_protocol(directory / "protocol.yaml")
    assert get_settings(protocol) == load_result(directory / "result.json").protocol.settings
    assert (protocol.train.encoder, protocol.train.tracks, protocol.tracks) == ("joint", (), ())
