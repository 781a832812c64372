"""CSV parsing that accepts the delimiters, encodings and number formats of spreadsheets."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from osabench.core.clip import Split
from osabench.utils.errors import InputError
from osabench.utils.files import read_text

MAX_FILE_MB = 256
SPLIT_ALIASES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]

    def create_error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {message}")

    def get_text(self, column: str) -> str:
        if not (text := self.cells.get(column)):
            raise self.create_error(f"{column} is empty.")
        return text

    def get_float(self, column: str) -> float:
        """Parse the cell, with a decimal point or comma and no thousands separator."""
        text = self.get_text(column)
        try:
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        except ValueError:
            pass
        raise self.create_error(f"{column} is {text!r}, which is not a number.")

    def get_frame_index(self, column: str) -> int:
        """Parse 14, 14.0 or 1.4e+01. 1.000 may be one or a thousand, so it is an error."""
        text = self.get_text(column)
        is_number = re.fullmatch(r"\d{1,9}([.,]00?)?|\d([.,]\d+)?[eE]\+?0?\d", text)
        if not (is_number and (index := self.get_float(column)).is_integer()):
            raise self.create_error(f"{column} is {text!r}, not a 0-based index.")
        return int(index)

    def get_split(self) -> Split:
        if (name := self.get_text("split")).lower() not in SPLIT_ALIASES:
            raise self.create_error(f"split is {name!r}. Use train, val or test.")
        return SPLIT_ALIASES[name.lower()]


def read_csv_rows(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """Yield the rows after the header, with stripped cells keyed by lower-case column name."""
    text = read_text(path, MAX_FILE_MB)
    try:
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            headers = ([cell.strip().lower() for cell in row] for row in islice(reader, 20))
            if header := next((row for row in headers if set(required) <= set(row)), None):
                break
        else:
            raise InputError(f"{path} requires a header with the columns {', '.join(required)}.")
        if duplicates := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path} has duplicate columns named {duplicates[0]}.")
        for cells in ([cell.strip() for cell in row] for row in reader):
            row = Row(path, reader.line_num, dict(zip(header, cells, strict=False)))
            if any(cells[len(header) :]):
                raise row.create_error(
                    f"more cells than columns. Quote cells containing {delimiter!r}."
                )
            if any(cells):
                yield row
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}).") from error
