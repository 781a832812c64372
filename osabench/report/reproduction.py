"""What a reader needs to reproduce a section: its data, settings, software and command."""

import json
import shlex
from typing import Any

from osabench.config import get_all_settings, list_builtin_protocols, load_protocol, merge_protocol
from osabench.core.protocol import BENCHMARK_VERSION
from osabench.report.document import Block, Paragraph, ShellCommand
from osabench.results.schema import ProtocolRecord
from osabench.results.sections import Section


def describe_reproduction(section: Section, data_description: str = "") -> list[Block]:
    first = section.first
    assert first.data
    counts = ", ".join(f"{count:,} {split}" for split, count in first.data.clips.items())
    unit = "episodes" if first.protocol.is_recall else "clips"
    sentences = [
        data_description,
        f"Scored on the {first.split} split of data {first.data.digest} ({counts} {unit}), "
        f"benchmark version {first.provenance.benchmark_version}.",
    ]
    is_current = first.provenance.benchmark_version == BENCHMARK_VERSION
    base, changes = _find_nearest_protocol(first.protocol)
    if not is_current:
        sentences.append(
            f"This osabench runs version {BENCHMARK_VERSION}, whose scores can differ."
        )
    elif changes:
        listing = "; ".join(f"{key} is {new}, not {old}" for key, (old, new) in changes.items())
        sentences.append(f"The recipe differs from {base}: {listing}.")
    environments = {
        f"torch {origin.versions['torch']} on {origin.hardware}"
        for origin in (result.provenance for result in section.results)
        if origin.hardware and "torch" in origin.versions
    }
    if environments:
        sentences.append(f"Run with {'; '.join(sorted(environments))}.")
    blocks: list[Block] = [Paragraph(" ".join(sentences).strip())]
    trained = [result for result in section.results if not result.provenance.is_external]
    if is_current and trained and not first.trained_on:
        blocks.append(ShellCommand(format_command(Section(trained))))
    return blocks


def format_command(section: Section) -> str:
    """Return the POSIX shell command that reproduces `section`."""
    first, results = section.first, section.results
    base, changes = _find_nearest_protocol(first.protocol)
    models = ",".join(sorted({result.model for result in results}))
    arguments = ["osabench", "run", "--models", models, "--protocol", base]
    if first.protocol.settings.get("data.reader") not in ("phantom", "none"):
        arguments += ["--data", "DATA"]
    for key, (_, value) in changes.items():
        arguments += ["--set", f"{key}={json.dumps(value)}"]
    origins = [result.provenance for result in results]
    for file in sorted({name for o in origins for name in o.plugin_files + o.protocol_files}):
        arguments += ["--plugin", file]
    arguments += ["--seeds", str(max(result.seed for result in results) + 1)]
    return shlex.join(arguments + ["--split", "val"] * (first.split == "val"))


def _find_nearest_protocol(record: ProtocolRecord) -> tuple[str, dict[str, tuple[Any, Any]]]:
    """Return the most similar built-in protocol, and the differing (built-in, recorded) values."""
    names, changes = list_builtin_protocols(), {}
    defaults = get_all_settings(merge_protocol([{"data": {"reader": "", "size": 32}}], "defaults"))
    for name in [record.name] if record.name in names else names:
        builtin = get_all_settings(load_protocol(name))
        changes[name] = {
            key: (builtin.get(key), value)
            for key, value in sorted((defaults | record.settings).items())
            if builtin.get(key) != value
        }
    return min(changes.items(), key=lambda item: len(item[1]))
