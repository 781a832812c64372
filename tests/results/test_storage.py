import json

import pytest

from osabench import InputError
from osabench.results.schema import FORMAT
from osabench.results.storage import load_result
from support.results import FIXTURES

STORED_RESULTS = [
    *FIXTURES.glob("result-format-*.json"),
    *FIXTURES.glob("released/*/osa/result.json"),
]


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


@pytest.mark.parametrize("path", sorted(STORED_RESULTS), ids=lambda path: "/".join(path.parts[-3:]))
def test_migration_keeps_every_field(path, tmp_path):
    result = load_result(path)
    assert_contains(
        result.model_dump(mode="json"), json.loads(path.read_text()) | {"format": FORMAT}
    )
    result.save(tmp_path / "result.json")
    assert load_result(tmp_path / "result.json") == result


def test_format_1_takes_dice_as_score():
    stored = json.loads((path := FIXTURES / "released/d6afe9a/osa/result.json").read_text())
    result = load_result(path)
    assert (result.score, result.tracks, result.levels, result.metrics) == (
        stored["accuracy"]["dice"],
        {},
        {},
        {},
    )
    assert [p.score for p in result.patients.values()] == [
        p["dice"] for p in stored["patients"].values()
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"patients": {', '"patients": ', "corrupt"),
        ('"patients": {', '"patients": [], "x": {', "corrupt"),
        ('"format": 1', '"format": 99', "format 99.*Upgrade"),
        ('"accuracy": {"dice": ', '"accuracy": {"dice": 1, "was": ', "was"),
        ('"train.batch": ', '"train.batch": 1', "digest"),
        ('"sv_mean": ', '"sv_mean": -', "sv_mean"),
    ],
)
def test_corrupt_and_newer_results_are_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "mine.json").write_text(
        (FIXTURES / "result-format-1.json").read_text().replace(old, new)
    )
    with pytest.raises(InputError, match=rf"mine\.json.*{message}"):
        load_result(tmp_path / "mine.json")
