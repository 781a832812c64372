"""Tables on standard output."""

import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from osabench.report.document import Table
from osabench.utils.text import to_single_line

REDIRECTED_WIDTH = 200
NOTE_WIDTH = 100


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(width=None if sys.stdout.isatty() else REDIRECTED_WIDTH)
    for table in tables:
        columns, cells = table.format_cells()
        grid = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for column in columns:
            grid.add_column(
                Text(column.title), justify="left" if column.text else "right", overflow="fold"
            )
        for row in cells:
            grid.add_row(*(Text(to_single_line(cell)) for cell in row))
        console.print(Text(f"\n{to_single_line(table.title)}", "bold cyan"), grid, sep="\n")
        for note in table.notes:
            console.print(Text(to_single_line(note), "italic"), width=NOTE_WIDTH)
