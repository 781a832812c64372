"""What is installed: models and protocols."""

import inspect
import logging
from typing import TYPE_CHECKING, Any

from osabench.config import get_all_settings, list_builtin_protocols, load_protocol
from osabench.report.document import Column, Table

if TYPE_CHECKING:
    from osabench.registry import Registry

log = logging.getLogger(__name__)


def create_model_table(registry: "Registry") -> Table:
    from osabench.recurrent_model import OVERRIDABLE_OPTIONS, SHARED_OPTIONS

    protocol, rows = load_protocol("camus"), []
    common = {key: option.default for key, option in (SHARED_OPTIONS | OVERRIDABLE_OPTIONS).items()}
    for name in registry.list_names():
        plugin = registry.find_plugin("model", name)
        model = plugin.get_components("model")[name]
        options = {
            key: None
            if option.default is inspect.Parameter.empty
            else _to_json_value(option.default)
            for key, option in model.options().items()
        }
        row = {"name": name, "summary": model.summary, "origin": plugin.origin, "options": options}
        try:
            parameters, state_bytes = registry.resolve_model(name).measure_footprint(protocol)
        except Exception as error:
            log.warning("%s could not be built: %s", name, error)
            parameters = state_bytes = None
        usage = " ".join(f"{k}={v}" for k, v in options.items() if common.get(k, ()) != v)
        rows.append(row | {"usage": usage, "parameters": parameters, "state_bytes": state_bytes})
    columns = [
        Column("Model", "{name}", text=True),
        Column("What it is", "{summary}", text=True),
        Column("Options", "{usage}", text=True),
        Column("Own params", "{parameters:,}"),
        Column("State (bytes)", "{state_bytes:,}"),
        Column("From", "{origin}", text=True),
    ]
    note = "Set options as in NAME:option=value. Sizes are at 256 x 256, without the shared trunk."
    return Table("Models", columns, rows, [note, f"Every memory also has: {', '.join(common)}."])


def create_protocol_table() -> Table:
    rows = [
        {"name": protocol.name, "description": protocol.description, "size": protocol.data.size}
        | {"steps": protocol.budget.steps, "settings": get_all_settings(protocol)}
        for protocol in map(load_protocol, list_builtin_protocols())
    ]
    columns = [
        Column("Protocol", "{name}", text=True),
        Column("Pixels", "{size}"),
        Column("Steps", "{steps:,}"),
        Column("What it is", "{description}", text=True),
    ]
    return Table("Protocols", columns, rows, ["--json shows every setting, and --set changes one."])


def _to_json_value(value: Any) -> Any:
    return value if isinstance(value, bool | int | float | str | None) else repr(value)
