import pytest

from osabench import InputError, Protocol
from osabench.config import (
    KEYS,
    get_settings,
    list_builtin_protocols,
    load_protocol,
    merge_protocol,
    parse_assignments,
    parse_budget,
)
from osabench.data.dataset import open_dataset
from osabench.results.storage import load_result
from osabench.utils.hashing import compute_digest
from support.results import FIXTURES


@pytest.mark.parametrize("name", list_builtin_protocols())
def test_builtin_protocol_round_trips_through_settings(name):
    settings = get_settings(load_protocol(name))
    assert get_settings(merge_protocol([settings], name)) == settings


@pytest.mark.parametrize(("name", "size", "frames"), [("camus", 256, 15), ("echonet", 128, 10)])
def test_protocols_match_paper(name, size, frames):
    protocol = load_protocol(name)
    assert (protocol.data.size, protocol.data.frames, protocol.train.window) == (
        size,
        frames,
        frames,
    )
    assert (protocol.data.labelled, protocol.train.batch, protocol.budget.steps) == (
        "ends",
        6,
        3000,
    )


def test_overrides_take_precedence_over_inherited_files(tmp_path):
    (tmp_path / "base.yaml").write_text("_base_: camus\ntrain: {lr: 1e-4, batch: 2}\n")
    (tmp_path / "mine.yaml").write_bytes(
        b"\xef\xbb\xbf_base_: base.yaml\r\ntrain:\r\n  batch: 3\r\n"
    )
    protocol = load_protocol(tmp_path / "mine.yaml", parse_assignments(["data.size=64"]))
    assert (protocol.name, protocol.train.lr, protocol.train.batch) == ("mine", 1e-4, 3)
    assert (protocol.data.size, protocol.data.frames) == (64, 15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "contains no settings"),
        ("_base_: mine.yaml", "inherits from itself"),
        ("_base_: camsu", "Did you mean camus"),
        ("_base_: camus\ntrain: {lrr: 1}", "Did you mean train.lr"),
        ("_base_: camus\nsteps: 1", "Did you mean budget.steps"),
        ("_base_: camus\ntrain: 3", "is a section"),
        ("_base_: camus\ntrain: {lr: 1}\ntrain: {batch: 1}", "train is set twice"),
        ("_base_: camus\ntrain: {lr: .nan}", "train.lr"),
        ("_base_: camus\ndata: {size: 100}", "data.size.*multiple of 16"),
        ("_base_: camus\nnetwork: {backbone: 'hf-hub:a/b'}", "network.backbone"),
        ("_base_: camus\ncustom_imports: {imports: [os]}", "Unknown protocol key"),
        ("description: !!python/object/apply:os.mkdir [{directory}/ran]", "not plain YAML"),
    ],
)
def test_invalid_protocol_error_names_cause(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text.replace("{directory}", str(tmp_path)))
    with pytest.raises(InputError, match=message):
        load_protocol(tmp_path / "mine.yaml")
    assert not (tmp_path / "ran").exists()


def test_budgets_are_parsed():
    assert parse_budget("500", None) == {"budget.steps": 500, "budget.seconds": None}
    assert parse_budget("1.5m", "8GB") == {"budget.seconds": 90, "budget.memory_mb": 8192}
    for budget, memory in [("soon", None), ("-5", None), (None, "8")]:
        with pytest.raises(InputError, match="takes"):
            parse_budget(budget, memory)


def test_new_protocol_key_changes_no_digest(monkeypatch):
    class FutureProtocol(Protocol):
        passes: int = 1

    monkeypatch.setattr("osabench.config.KEYS", KEYS | {"passes"})
    protocol = load_protocol("phantom")
    assert get_settings(FutureProtocol(**dict(protocol))) == get_settings(protocol)
    assert get_settings(FutureProtocol(**dict(protocol), passes=2))["passes"] == 2


def test_protocol_and_data_digests_equal_released_ones():
    stored = load_result(FIXTURES / "released/d6afe9a/osa/result.json")
    protocol = merge_protocol([stored.protocol.settings], "released")
    assert compute_digest(get_settings(protocol)) == stored.protocol.digest
    assert open_dataset(protocol.data, None, ["train", "val", "test"]).digest == stored.data.digest
