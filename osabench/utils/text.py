"""Escaping arbitrary text for paths, table cells and CSV files."""

import csv
import io
import re
from collections.abc import Mapping, Sequence


def slugify(text: str) -> str:
    """Convert `text` to a safe part of a file name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:60] or "unnamed"


def to_single_line(text: str) -> str:
    """Replace line breaks and control characters, which would break out of a cell, by spaces."""
    return "".join(char if char.isprintable() else " " for char in text)


def format_csv(rows: Sequence[Mapping[str, object]]) -> str:
    columns = list({column: None for row in rows for column in row})
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
