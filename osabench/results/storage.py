"""Reading result files of every released format."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from osabench.results.schema import FORMAT, Result
from osabench.utils.errors import InputError
from osabench.utils.files import read_text


def _migrate_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no tracks, so its headline score is the Dice on clear frames."""
    patients = content.get("patients", {})
    return content | {
        "score": (content.get("accuracy") or {}).get("dice"),
        "patients": {id: patient | {"score": patient["dice"]} for id, patient in patients.items()},
    }


MIGRATIONS = {1: _migrate_format_1}
"""From each earlier format to the next."""


def load_result(path: Path) -> Result:
    try:
        content = json.loads(read_text(path, limit_mb=64))
        if (version := content["format"]) not in range(1, FORMAT + 1):
            raise InputError(
                f"{path} has result format {version}, and this osabench reads up to {FORMAT}. "
                "Upgrade it."
            )
        for earlier_version in range(version, FORMAT):
            content = MIGRATIONS[earlier_version](content)
        result = Result.model_validate(content | {"format": FORMAT})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "result"
        raise InputError(f"{path} is corrupt: {field}: {first['msg']}.") from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is corrupt, or is not a result: {error}.") from error
    if result.status == "ok" and (result.score is None or not (result.data and result.split)):
        raise InputError(f"{path} is corrupt: its status is ok, but it has no scores.")
    return result


def find_results(paths: Iterable[Path]) -> list[Result]:
    """Load every result at or below `paths`. Any corrupt one is an error."""
    results: list[Result] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or directory {path}.")
        files = [path] if path.is_file() else sorted(path.glob("**/result.json"))
        if not (files := files or sorted(path.glob("**/[!.]*-seed*.json"))):
            raise InputError(f"There is no result.json in {path}.")
        results += map(load_result, files)
    return results
