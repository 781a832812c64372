"""The source code of a plugin component: its modules, in a form that ignores formatting."""

import ast
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from importlib.util import decode_source, find_spec
from inspect import isroutine
from pathlib import Path
from sysconfig import get_path
from typing import Any

import numpy as np
from torch import Tensor

from osabench.core.options import Option
from osabench.utils.hashing import compute_digest, compute_file_digest

PLUGIN_MODULE_PREFIX = "osabench_plugin_"


@lru_cache(256)
def compute_code_digest(text: str) -> str:
    """Digest the syntax tree, which ignores comments, docstrings and the Python version."""
    return compute_digest(_serialize_node(ast.parse(text)))


def compute_source_file_digest(path: Path, text: str | None = None) -> str:
    """Digest a Python file by its code (`text`, if given), and any other file by its bytes."""
    try:
        if text is None and path.suffix != ".py":
            return compute_file_digest(path)
        return compute_code_digest(read_source(path) if text is None else text)
    except (OSError, SyntaxError, ValueError):
        return "unreadable"


def read_source(path: Path) -> str:
    return decode_source(path.read_bytes())


def _serialize_node(node: object) -> object:
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, list):
        return [_serialize_node(child) for child in node if not _is_no_op(child)]
    if isinstance(node, ast.AST):
        fields = {name: _serialize_node(value) for name, value in ast.iter_fields(node)}
        # A new Python version adds fields, which are empty in code that does not use them.
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    return node


def _is_no_op(node: object) -> bool:
    is_literal = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_literal or isinstance(node, ast.Pass)


def describe_value(value: object, module_names: set[str]) -> object:
    """Convert `value` to JSON, and add the modules that define it to `module_names`."""
    if isinstance(value, Option):
        value = value.default
    if isinstance(value, partial):
        value = [value.func, value.args, value.keywords]
    if is_dataclass(value) and not isinstance(value, type):
        value = [type(value), *(getattr(value, field.name) for field in fields(value))]
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [describe_value(item, module_names) for item in value]
    if isinstance(value, Tensor | np.ndarray):
        return compute_digest(value.tolist())
    if isroutine(value):
        module_names.add(getattr(value, "__module__", None) or "builtins")
        return value.__qualname__
    value_class = value if isinstance(value, type) else type(value)
    module_names.update(base.__module__ for base in value_class.__mro__)
    if value is value_class:
        return value_class.__qualname__
    if type(value).__repr__ is object.__repr__ and hasattr(value, "__dict__"):
        return [value_class.__qualname__, describe_value(vars(value), module_names)]
    return re.sub(rf" at 0x\w+|{PLUGIN_MODULE_PREFIX}\w+", "", repr(value))


def find_source_files(module_names: Iterable[str], texts: Mapping[Path, str]) -> set[Path]:
    """Return the files of `module_names` and of all that they import, except libraries.

    Imports are resolved statically, so those inside functions count too. `texts` replaces the
    content of plugin files.
    """
    files: set[Path] = set()
    pending, visited = list(module_names), set()
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        if name.startswith(PLUGIN_MODULE_PREFIX):
            path, package = Path(sys.modules[name].__file__ or ""), ""
        elif (spec := _find_module_spec(name)) and spec.origin:
            path, package = Path(spec.origin).resolve(), spec.parent or ""
        else:
            continue
        files.add(path)
        if path in texts or path.suffix == ".py":
            pending += _list_imports(texts.get(path) or read_source(path), package)
    return files


def _list_imports(text: str, package: str) -> Iterator[str]:
    """Yield every name that may be an imported module: `from a import b` gives a and a.b."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                for parts in (alias.name.split(".") for alias in aliases):
                    yield from (".".join(parts[: count + 1]) for count in range(len(parts)))
            case ast.ImportFrom(module=module, names=aliases, level=level):
                parent = package.rsplit(".", level - 1)[0] if level else None
                base = ".".join(filter(None, [parent, module]))
                yield from (base, *(f"{base}.{alias.name}" for alias in aliases))
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield name


def _find_module_spec(name: str) -> ModuleSpec | None:
    """Locate a module without importing it. Return None for a library or a missing module."""
    parent_name = name.rpartition(".")[0]
    if parent_name:
        parent = _find_module_spec(parent_name)
        locations = parent and parent.submodule_search_locations
        if not locations:
            return None
        # By its last component, since a nested namespace package would need its parent imported.
        spec = PathFinder.find_spec(name.rpartition(".")[2], list(locations))
        if spec:
            spec.name = name
        return spec
    if name in sys.stdlib_module_names or name in ("", "__main__"):
        return None
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None
    location: Any = spec and (spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    return spec if location and not is_library_file(Path(location)) else None


def is_library_file(path: Path) -> bool:
    """Whether `path` is in Python, osabench, or an installed library that registers no plugin."""
    if path.is_relative_to(Path(__file__).parent):
        return True
    for directory in path.parents:
        if str(directory) in sys.path and _has_distributions(directory):
            top_level_name = path.relative_to(directory).parts[0].partition(".")[0]
            return top_level_name not in _list_plugin_packages()
    return path.is_relative_to(get_path("stdlib"))


@cache
def _has_distributions(directory: Path) -> bool:
    return any(directory.glob("*.dist-info"))


@cache
def _list_plugin_packages() -> Collection[str]:
    names = set()
    for entry in entry_points(group="osabench"):
        files = (entry.dist and entry.dist.files) or []
        names |= {name.partition(".")[0] for name in [entry.module, *(f.parts[0] for f in files)]}
    return names
