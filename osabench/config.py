"""Protocols from YAML files and command-line overrides, merged by mmengine's Config."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from mmengine.config import Config
from pydantic import ValidationError

from osabench.core.protocol import Protocol, Settings
from osabench.utils.errors import InputError, create_name_error
from osabench.utils.files import read_text

SECONDS_PER_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3600}
MEGABYTES_PER_UNIT = {"m": 1, "mb": 1, "mib": 1, "g": 1024, "gb": 1024, "gib": 1024}
ORIGINAL_KEYS = {"ef"} | {
    f"{section}.{name}"
    for section, names in {
        "data": "reader size frames labelled structures",
        "data.phantom": "seed train val test",
        "network": "backbone pretrained context key value precision",
        "budget": "steps seconds memory_mb",
        "train": "batch window optimizer lr encoder_lr_scale freeze_stride4 schedule weight_decay "
        "dropout clip_norm point_density shadows checkpointing",
        "augment": "rotate scale shift skew gain gamma fade",
        "stress": "shadow_rate long_clips long_frames",
    }.items()
    for name in names.split()
}
LABELS_KEY = "data.labels"
SCORING_KEYS = {"ef", "tracks", "metrics", "data.phantom.test"}
SCORING_KEYS |= {"stress.long_clips", "stress.long_frames", "recall.episodes"}
RECALL_KEYS = (
    *("task", "tracks", "recall.", "budget.steps", "budget.memory_mb", "train.batch"),
    *("network.key", "network.value", "network.context"),
)
RECALL_DATA = {"data.reader": "none", "data.size": 64}
"""Every protocol has these keys. The size is that of a frame with as many tokens as recall's."""


class _SafeUniqueKeyLoader(yaml.SafeLoader):
    """Plain data only. mmengine's own loader would run `!!python` tags and import modules."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value} is set twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def list_builtin_protocols() -> dict[str, Path]:
    paths = Path(__file__).with_name("configs").glob("*.yaml")
    return dict(sorted((path.stem, path) for path in paths))


def load_protocol(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Protocol:
    """Load a built-in protocol or a YAML file, with dotted overrides such as {"train.lr": 1e-3}."""
    path = _locate_protocol(str(name), Path())
    return merge_protocol(
        [*_read_layers(path, ()), {"name": path.stem}, overrides or {}], str(name)
    )


def merge_protocol(layers: Iterable[Mapping[str, Any]], origin: str) -> Protocol:
    config, labels = Config(), None
    for layer in layers:
        settings = dict(_flatten_settings(layer))
        # A layer replaces this mapping, whereas mmengine would merge the two.
        labels = settings.pop(LABELS_KEY, labels)
        config.merge_from_dict(settings)
    values = config.to_dict()
    values.setdefault("data", {})["labels"] = labels or None
    try:
        protocol = Protocol.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        parts = [
            origin,
            ".".join(map(str, first["loc"])),
            first["msg"].removeprefix("Value error, "),
        ]
        raise InputError(f"Protocol {': '.join(filter(None, parts))}.") from error
    _require_effective_settings(protocol, origin)
    return protocol


def _require_effective_settings(protocol: Protocol, origin: str) -> None:
    """Refuse a setting that the protocol's task would ignore."""
    settings = get_all_settings(protocol, exclude_defaults=True)
    if protocol.task == "recall":
        if not protocol.tracks:
            raise InputError(
                f"Protocol {origin}: the task recall needs at least one of its tracks."
            )
        ignored = [
            key
            for key, value in settings.items()
            if not key.startswith(RECALL_KEYS) and RECALL_DATA.get(key, ()) != value
        ]
    else:
        ignored = [key for key in settings if key.startswith("recall.")]
    if ignored:
        raise InputError(
            f"Protocol {origin}: {ignored[0]} has no effect on the task {protocol.task}."
        )


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes key=value, as in train.lr=1e-3, not {assignment!r}.")
        overrides[key.strip()] = _parse_yaml(text, f"--set {assignment}")
    return overrides


def parse_budget(budget: str | int | None, max_vram: str | None) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    if budget is not None and str(budget).strip().isdecimal():
        overrides = {"budget.steps": int(budget), "budget.seconds": None}
    elif budget is not None:
        usage = "--budget takes steps, as in 500, or a time, as in 90s, 10m or 2h"
        overrides = {"budget.seconds": _parse_quantity(str(budget), SECONDS_PER_UNIT, usage)}
    if max_vram is not None:
        usage = "--max-vram takes a size, as in 8GB or 500MB"
        overrides["budget.memory_mb"] = _parse_quantity(str(max_vram), MEGABYTES_PER_UNIT, usage)
    return overrides


def get_all_settings(protocol: Protocol, *, exclude_defaults: bool = False) -> dict[str, Any]:
    """Return every value that can change a score, by dotted key."""
    ignored = {"name", "description"}
    values = protocol.model_dump(mode="json", exclude=ignored, exclude_defaults=exclude_defaults)
    return dict(_flatten_settings(values))


def get_settings(protocol: Protocol) -> dict[str, Any]:
    """Omit keys outside ORIGINAL_KEYS at their defaults, so that a new key changes no digest."""
    keys = ORIGINAL_KEYS | get_all_settings(protocol, exclude_defaults=True).keys()
    return {key: value for key, value in get_all_settings(protocol).items() if key in keys}


def get_training_settings(protocol: Protocol) -> dict[str, Any]:
    """Return the settings that can change the weights."""
    # The recall task trains a memory for each of its tracks.
    ignored = SCORING_KEYS - ({"tracks"} if protocol.task == "recall" else set())
    if protocol.train.tracks or not protocol.train.shadows:
        ignored.add("stress.shadow_rate")
    if protocol.train.encoder == "joint":
        ignored |= {key for key in KEYS if key.startswith("frozen.")}
    return {key: value for key, value in get_settings(protocol).items() if key not in ignored}


def _parse_quantity(text: str, units: Mapping[str, int], usage: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]+)", text.strip().lower())
    if not match or match[2] not in units:
        raise InputError(f"{usage}, not {text!r}.")
    return float(match[1]) * units[match[2]]


def _locate_protocol(name: str, directory: Path) -> Path:
    builtin = list_builtin_protocols()
    if name in builtin:
        return builtin[name]
    path = directory / Path(name).expanduser()
    if path.is_file():
        return path
    if name.removesuffix(".yaml") in builtin and directory != Path():
        return builtin[name.removesuffix(".yaml")]
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"There is no protocol file {path}.")
    raise create_name_error("protocol", name, builtin)


def _read_layers(path: Path, descendants: tuple[Path, ...]) -> Iterator[dict[str, Any]]:
    """Yield the settings of `path`, after those of the files that it inherits from."""
    path = path.resolve()
    if path in descendants:
        raise InputError(f"{path} inherits from itself through _base_.")
    settings = _parse_yaml(read_text(path), str(path))
    if not isinstance(settings, dict):
        raise InputError(
            f"{path} contains no settings. A protocol can start with `_base_: phantom`."
        )
    bases = settings.pop("_base_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, str):
            raise InputError(f"{path}: _base_ takes the name of a protocol or a file, or a list.")
        yield from _read_layers(_locate_protocol(base, path.parent), (*descendants, path))
    yield settings


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _SafeUniqueKeyLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not plain YAML: {' '.join(str(error).split())}") from error


def _list_keys(section: type[Settings], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from _list_keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


KEYS = frozenset(_list_keys(Protocol))


def _flatten_settings(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        key = f"{prefix}{name}"
        child_keys = sorted(known for known in KEYS if known.startswith(f"{key}."))
        if key in KEYS:
            items = value if isinstance(value, list | tuple) else [value]
            if key != LABELS_KEY and any(isinstance(item, dict | list) for item in items):
                raise InputError(f"The protocol key {key} takes a plain value.")
            yield key, value
        elif not child_keys:
            if same_leaf := sorted(known for known in KEYS if known.endswith(f".{name}")):
                raise InputError(
                    f"Unknown protocol key {key!r}. Did you mean {' or '.join(same_leaf)}?"
                )
            sections = {known.split(".")[0] for known in KEYS}
            raise create_name_error("protocol key", key, KEYS | sections | {"_base_"} - {key})
        elif isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{key}.")
        elif value is not None:
            raise InputError(f"{key} is a section. Set one of: {', '.join(child_keys)}.")
