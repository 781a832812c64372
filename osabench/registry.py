"""Discovery of plugins, and lookup of what they supply by name."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from osabench.core.model import Ablation, Model
from osabench.core.options import parse_settings
from osabench.hooks import Kind, Plugin, import_plugin_file
from osabench.source import compute_source_file_digest, describe_value, find_source_files
from osabench.utils.errors import InputError, create_name_error
from osabench.utils.files import read_text
from osabench.utils.hashing import compute_digest
from osabench.utils.torch_state import preserve_torch_state

log = logging.getLogger(__name__)


class Registry:
    """The installed plugins, and those in `files`: paths, or source texts by path."""

    def __init__(self, files: Iterable[str | Path] | dict[Path, str] = ()) -> None:
        if not isinstance(files, dict):
            paths = (Path(file).expanduser().resolve() for file in files)
            files = {path: read_text(path) for path in paths}
        self.texts = files
        self.import_reads: dict[Path, list[Path]] = {}
        """The files that each source file of a reader, track or metric reads when imported."""
        self.plugins: list[Plugin] = []
        self._failed_origins: list[str] = []
        for entry in sorted(entry_points(group="osabench"), key=lambda entry: entry.name):
            distribution = entry.dist.name if entry.dist else entry.name
            self._add_plugin(f"{distribution} ({entry.module})", entry.load)
        for file, text in self.texts.items():
            self._add_plugin(str(file), partial(import_plugin_file, file, text))

    def _add_plugin(self, origin: str, import_module: Callable[[], ModuleType]) -> None:
        def warn_of_changes(names: list[str]) -> None:
            changes = f"The plugin {origin} changed torch's {', '.join(names)} on import"
            log.warning("%s. That is undone, since it would affect other models.", changes)

        try:
            with preserve_torch_state(warn_of_changes):
                self.plugins.append(Plugin(origin, import_module))
        except InputError as error:
            log.warning("%s", error)
            self._failed_origins.append(origin)

    def list_names(self, kind: Kind = "model") -> list[str]:
        return sorted({name for plugin in self.plugins for name in plugin.get_components(kind)})

    def list_ablations(self) -> list[Ablation]:
        return [ablation for plugin in self.plugins for ablation in plugin.ablations]

    def find_plugin(self, kind: Kind, name: str) -> Plugin:
        """Return the one plugin that supplies `name`."""
        plugins = [plugin for plugin in self.plugins if name in plugin.get_components(kind)]
        if not plugins:
            hint = f"A plugin file's {kind}s need --plugin FILE.py."
            if failed := " or ".join(self._failed_origins):
                hint = f"If it is in {failed}, fix that plugin first: it did not load."
            raise InputError(f"{create_name_error(kind, name, self.list_names(kind))} {hint}")
        if len(plugins) > 1:
            origins = " and ".join(plugin.origin for plugin in plugins)
            raise InputError(
                f"The {kind} {name!r} is defined by both {origins}. Rename or remove one."
            )
        return plugins[0]

    def resolve_component(self, kind: Kind, name: str) -> Any:
        return self.find_plugin(kind, name).get_components(kind)[name]

    def resolve_model(self, spec: str) -> Model:
        """Return the configured model for a string such as "NAME:option=value"."""
        name, *assignments = (part.strip() for part in spec.split(":"))
        model: Model = self.resolve_component("model", name)
        settings = parse_settings(name, assignments, model.options())
        enhancers = {
            key: enhancer
            for plugin in self.plugins
            for key, enhancer in plugin.get_components("enhancer").items()
        }
        if isinstance(selected := settings.get("enhancer"), str) and selected in enhancers:
            self.find_plugin("enhancer", selected)
        return model.configure(spec.strip(), settings, enhancers)

    def find_sources(self, component: object) -> set[Path]:
        """Return the files that define `component`, with the helper modules that they import."""
        _describe_component(component, module_names := set[str]())
        return find_source_files(module_names, self.texts)

    def compute_source_digest(self, component: object, data_files: Iterable[Path] = ()) -> str:
        """Digest the component's settings, code and `data_files`, wherever they are stored."""
        sources = self.find_sources(component)
        if not isinstance(component, Model):
            data_files = {file for source in sources for file in self.import_reads.get(source, [])}
        digests = sorted(self.digest_files([*sources, *data_files]))
        return compute_digest(_describe_component(component, set()), digests)

    def digest_files(self, files: Iterable[Path]) -> list[str]:
        return [compute_source_file_digest(file, self.texts.get(file)) for file in files]

    def list_plugin_files(self, kind: Kind, spec: str) -> list[Path]:
        """Return the plugin files, as opposed to installed packages, that a component needs."""
        name = spec.split(":")[0].strip()
        component = (
            self.resolve_model(spec) if kind == "model" else self.resolve_component(kind, name)
        )
        own_file = Path(self.find_plugin(kind, name).origin)
        return sorted({own_file, *self.find_sources(component)} & self.texts.keys())


def _describe_component(component: object, module_names: set[str]) -> object:
    if isinstance(component, Model):
        # Its attributes hold whatever its hook passed to it.
        ignored = ("name", "summary", "is_control", "weights_version")
        attributes = {key: value for key, value in vars(component).items() if key not in ignored}
        component = [component.list_classes(), attributes]
    return describe_value(component, module_names)
