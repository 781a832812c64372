"""Lookup of a data set's root directory from the --data path."""

from collections.abc import Callable
from pathlib import Path

from osabench.utils.errors import InputError
from osabench.utils.files import list_entries


def find_root(
    directory: Path | None, name: str, layout: str, is_root: Callable[[Path], bool]
) -> Path:
    """Return the first of `directory`, its children and its parent that satisfies `is_root`."""
    hint = f"{name} is expected in this layout:\n{layout}"
    if directory is None:
        raise InputError(f"This protocol requires --data DIR. {hint}")
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. {hint}")
    if is_root(directory):
        return directory
    children = [path for path in list_entries(directory).values() if is_root(path)]
    if len(children) > 1:
        raise InputError(
            f"Multiple copies of {name}: set --data to {' or '.join(map(str, children))}."
        )
    if children:
        return children[0]
    if is_root(parent := directory.resolve().parent):
        return parent
    raise InputError(f"{directory} does not contain {name}. {hint}")
