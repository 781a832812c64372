"""The document model of all reports. It holds plain values, which each renderer escapes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from string import Formatter
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import polars as pl

    from osabench.results.statistics import Difference
    from osabench.results.streams import Footage, Prediction

type Row = dict[str, Any]
MISSING = "–"


class Column:
    """A title, and format patterns over a row. A pattern that lacks a value is omitted.

    With `key`, "{value}" stands for row[key] and "{margin}" for row[key + "_margin"], so that
    `key` can contain any character. `metric` names the comparison that tests its values.
    """

    def __init__(
        self, title: str, *patterns: str, key: str = "", text: bool = False, metric: str = ""
    ) -> None:
        self.title, self.patterns, self.key = title, patterns, key
        self.text, self.metric = text, metric

    def format_cell(self, row: Row) -> str:
        parts = []
        for pattern in self.patterns:
            if None not in (values := self._get_values(pattern, row)).values():
                parts.append(pattern.format_map(values))
        return "".join(parts) or MISSING

    def get_value(self, row: Row) -> Any:
        """Return the cell's first value, unrounded, for sorting."""
        return next(iter(self._get_values(self.patterns[0], row).values()))

    def _get_values(self, pattern: str, row: Row) -> dict[str, Any]:
        names = (name for _, name, *_ in Formatter().parse(pattern) if name)
        return {name: row.get(self._get_row_key(name)) for name in names}

    def _get_row_key(self, name: str) -> str:
        return name if not self.key else self.key if name == "value" else f"{self.key}_{name}"


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    name: str = ""
    """What --tables selects it by."""
    bold_cells: frozenset[tuple[int, Column]] = frozenset()
    """By row index and column."""

    def format_cells(self) -> tuple[list[Column], list[list[str]]]:
        """Return the columns that have any value, and their cells, row by row."""
        cells = {column: list(map(column.format_cell, self.rows)) for column in self.columns}
        columns = [column for column in self.columns if set(cells[column]) - {MISSING}]
        return columns, [[cells[column][i] for column in columns] for i in range(len(self.rows))]


class Paragraph(NamedTuple):
    text: str


class ShellCommand(NamedTuple):
    text: str


class Image(NamedTuple):
    caption: str
    relative_path: str


type Block = Paragraph | ShellCommand | Table | Image


@dataclass(frozen=True)
class Chapter:
    title: str
    blocks: list[Block]
    records: list[Row] = field(default_factory=list)
    """The values of its tables as one flat, unrounded table, for machine-readable formats."""

    @property
    def tables(self) -> Iterator[Table]:
        return (block for block in self.blocks if isinstance(block, Table))


type Document = list[Chapter]


@dataclass(frozen=True)
class Series:
    model: str
    x: list[float]
    y: list[float]
    margin: float | None = None
    """Half the interval, for a single point."""


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log_ticks: list[float] = field(default_factory=list)
    """If there are any, the x axis is logarithmic."""
    starts_at_zero: bool = False


class Chart(NamedTuple):
    caption: str
    panels: list[Panel]


class VerdictGrid(NamedTuple):
    title: str
    models: list[str]
    differences: list[list["Difference | None"]]
    """The row's model against the column's."""
    pattern: str


@dataclass(frozen=True)
class ComparedStream:
    footage: "Footage"
    predictions: dict[str, "Prediction"]


class PageChapter(NamedTuple):
    """A chapter of the HTML page."""

    title: str
    summary: str
    models: list[str]
    """The scored ones, best first."""
    tables: list[Table]
    grids: list[VerdictGrid]
    streams: list[ComparedStream]
    charts: list[Chart]
    reproduction: list[Block]


def create_data_frame(rows: list[Row]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(rows, infer_schema_length=None)
