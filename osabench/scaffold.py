"""Generating a new plugin from templates."""

import re
from collections.abc import Collection
from importlib.resources import files
from pathlib import Path
from string import Template

from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically


def create_plugin(
    name: str, directory: Path, existing_names: Collection[str], *, package: bool
) -> list[Path]:
    """Write a working plugin called `name`, as one file or as a package. Nothing is overwritten."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise InputError(
            f"{name!r} is not a valid model name. Use letters, digits and hyphens, as in my-memory."
        )
    if name in existing_names:
        raise InputError(f"There is already a model called {name}. Choose another name.")
    module = name.replace("-", "_")
    target = directory / (f"osabench-{name}" if package else f"{name}.py")
    if target.exists():
        raise InputError(f"{target} already exists. Choose another name, or move it.")
    templates = {target: "memory.py"}
    if package:
        templates = {
            target / "pyproject.toml": "pyproject.toml",
            target / f"osabench_{module}" / "__init__.py": "memory.py",
            target / "tests" / f"test_{module}.py": "test.py",
        }
    class_name = module.title().replace("_", "").removesuffix("Memory") or "My"
    for path, template in templates.items():
        text = (files("osabench") / "templates" / f"{template}.txt").read_text("utf-8")
        content = Template(text).substitute(name=name, module=module, cls=f"{class_name}Memory")
        write_atomically(path, content, public=True)
    return list(templates)
