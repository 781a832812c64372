"""The plugin hooks, and validation of what one plugin returns from them."""

import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import pluggy

from osabench.core.model import Ablation, Model
from osabench.core.scoring import Metric
from osabench.source import PLUGIN_MODULE_PREFIX
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest

type Kind = Literal["model", "enhancer", "reader", "track", "metric"]

hookspec = pluggy.HookspecMarker("osabench")
hookimpl = pluggy.HookimplMarker("osabench")

RETURN_EXAMPLES = {
    "model": "a list such as [RecurrentModel(...)]",
    "ablation": "a list such as [Ablation(...)]",
    "enhancer": "a dict such as {'name': MyEnhancer}",
    "reader": "a dict such as {'name': list_cases}",
    "track": "a dict such as {'name': create_stream}",
    "metric": "a dict such as {'name': Metric(compute)}",
}
RESERVED_NAMES = {
    "track": ["score", "dice", "clear"],
    "metric": [
        "score",
        "shadow",
        "clip",
        "patient",
        "view",
        "frame",
        "phase",
        "structure",
        "empty",
    ],
}


class HookSpecs:
    @hookspec
    def osabench_models(self) -> Any:
        """Return a list of Model."""

    @hookspec
    def osabench_ablations(self) -> Any:
        """Return a list of Ablation."""

    @hookspec
    def osabench_enhancers(self) -> Any:
        """Return a dict of Enhancer classes by name."""

    @hookspec
    def osabench_readers(self) -> Any:
        """Return a dict of Reader functions by name."""

    @hookspec
    def osabench_tracks(self) -> Any:
        """Return a dict of Track functions by name."""

    @hookspec
    def osabench_metrics(self) -> Any:
        """Return a dict of Metric by name."""


class Plugin:
    """One module's hooks. Those for readers, tracks and metrics are called on first use."""

    def __init__(self, origin: str, import_module: Callable[[], ModuleType]) -> None:
        self.origin = origin
        self._manager = pluggy.PluginManager("osabench")
        self._manager.add_hookspecs(HookSpecs)
        with self._translate_errors():
            self._manager.register(import_module())
            self._manager.check_pending()
            if not any(hook.get_hookimpls() for hook in vars(self._manager.hook).values()):
                raise ValueError("it has no hook; put @hookimpl above a function osabench_models()")
            models: list[Model] = self._call_list_hook("model", Model)
            for model in models:
                _validate_name("model", model.name)
                model.options()
            if len({model.name for model in models}) < len(models):
                raise ValueError(f"its model names repeat: {[model.name for model in models]}")
            self.ablations: list[Ablation] = self._call_list_hook("ablation", Ablation)
        self._components: dict[Kind, Mapping[str, Any]] = {"model": {m.name: m for m in models}}
        self.get_components("enhancer")

    def get_components(self, kind: Kind) -> Mapping[str, Any]:
        if kind not in self._components:
            with self._translate_errors():
                [components] = getattr(self._manager.hook, f"osabench_{kind}s")() or [{}]
                is_valid = isinstance(components, Mapping) and all(
                    isinstance(value, Metric) if kind == "metric" else callable(value)
                    for value in components.values()
                )
                if not is_valid:
                    raise _create_return_error(kind, components)
                for name in components:
                    _validate_name(kind, name)
            self._components[kind] = components
        return self._components[kind]

    def _call_list_hook(self, kind: str, item_class: type) -> list[Any]:
        [items] = getattr(self._manager.hook, f"osabench_{kind}s")() or [[]]
        if not isinstance(items, list | tuple) or not all(isinstance(i, item_class) for i in items):
            raise _create_return_error(kind, items)
        return list(items)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f" (line {frame.lineno})" for frame in frames if frame.filename == self.origin]
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}{''.join(lines[-1:])}"
            raise InputError(f"The plugin {self.origin} did not load: {cause}.") from error


def import_plugin_file(file: Path, source: str) -> ModuleType:
    # Compiled from the text, since cached bytecode misses an edit made within the same second.
    module = ModuleType(PLUGIN_MODULE_PREFIX + compute_digest(str(file)))
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), module.__dict__)
    return module


def _create_return_error(kind: str, value: object) -> TypeError:
    return TypeError(f"osabench_{kind}s() must return {RETURN_EXAMPLES[kind]}, not {value!r:.100}")


def _validate_name(kind: Kind, name: str) -> None:
    if kind != "enhancer" and not re.fullmatch(r"[^\s,:]+", name):
        raise ValueError(f"the {kind} name {name!r} may not contain spaces, commas or colons")
    if name in RESERVED_NAMES.get(kind, []):
        raise ValueError(f"the {kind} name {name!r} is reserved")
