"""Tables and figures for a paper: a selection of them, under display names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from osabench.report.builder import build_tables
from osabench.report.document import Chapter, Column, Document, Row, Table
from osabench.report.score_tables import PAIR_SEPARATOR
from osabench.report.styles import create_legend
from osabench.report.verdicts import ONE_SEED_NOTE, emphasize_best
from osabench.results.sections import Section
from osabench.utils.errors import InputError, create_name_error
from osabench.utils.text import slugify

LABEL_COLUMNS = ("model", "adding", "difference")


@dataclass(frozen=True)
class Selection:
    """An empty list selects the default. Rows and columns follow the order of theirs."""

    tables: Sequence[str] = ()
    models: Sequence[str] = ()
    columns: Sequence[str] = ()
    display_names: Mapping[str, str] = field(default_factory=dict)

    def get_label(self, model: str) -> str:
        return self.display_names.get(model, model)


def parse_display_names(assignments: Iterable[str], sections: Sequence[Section]) -> dict[str, str]:
    """Parse MODEL=NAME. Either side can contain "=", so the longest known model is taken."""
    models, names = _list_models(sections), {}
    for text in assignments:
        if "=" not in text:
            raise InputError(f"--name takes MODEL=NAME, not {text!r}.")
        if not (matches := [model for model in models if text.startswith(f"{model}=")]):
            raise create_name_error("model", text.rpartition("=")[0], models)
        model = max(matches, key=len)
        names[model] = text.removeprefix(f"{model}=")
    return names


def build_paper(sections: Sequence[Section], selection: Selection) -> Document:
    """Selecting models hides rows. The tests stay corrected for all models that were run."""
    tables = [build_tables(section, detailed=True) for section in sections]
    _require_known("model", selection.models, _list_models(sections))
    _require_known("table", selection.tables, {table.name for group in tables for table in group})
    tables = [[t for t in group if t.name in (selection.tables or [t.name])] for group in tables]
    columns = (column for group in tables for t in group for column in t.format_cells()[0])
    _require_known("column", selection.columns, set(map(_get_column_name, columns)))
    document = []
    for title, section, group in zip(_shorten_titles(sections), sections, tables, strict=True):
        selected = (_apply_selection(table, section, selection) for table in group)
        document.append(Chapter(title, [table for table in selected if table]))
    return document


def write_paper_figures(sections: Sequence[Section], selection: Selection, directory: Path) -> None:
    from osabench.report.figures import ALL_FIGURES, draw_figures
    from osabench.report.plotting import apply_style, save_figure

    styles = create_legend(sections)
    with apply_style():
        for title, section in zip(_shorten_titles(sections), sections, strict=True):
            legend = {
                model: styles[model]._replace(label=selection.get_label(model))
                for model in selection.models or styles
                if model in section.scored
            }
            for name, _, figure in draw_figures(section, ALL_FIGURES, legend):
                save_figure(figure, directory / f"{slugify(title)}-{name}.pdf", public=True)


def _apply_selection(table: Table, section: Section, selection: Selection) -> Table | None:
    rows = [
        row for row in table.rows if set(_get_models(row)) <= {*(selection.models or section.runs)}
    ]
    if selection.models and "model" in table.rows[0]:
        rows.sort(key=lambda row: selection.models.index(row["model"]))
    labels = [column for column in table.columns if _get_column_name(column) in LABEL_COLUMNS]
    others = {c: _get_column_name(c) for c in table.columns if c not in labels}
    # Bold type stands for the columns of verdicts.
    columns = [column for column, name in others.items() if not name.startswith("vs-")]
    if selection.columns:
        columns = [
            c for name in dict.fromkeys(selection.columns) for c in others if others[c] == name
        ]
    if not replace(table, columns=columns, rows=rows).format_cells()[0]:
        return None
    table = replace(
        table,
        title=table.title.removesuffix(", validation split"),
        columns=labels + columns,
        rows=rows,
        notes=_create_caption(table, section, rows),
    )
    table = emphasize_best(table, section)
    return replace(table, rows=[_rename_models(row, selection) for row in table.rows])


def _create_caption(table: Table, section: Section, rows: list[Row]) -> list[str]:
    """Keep the caveats, but not the notes on particular models, which the paper's text replaces."""
    mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, section.runs))})(?![\w-])")
    notes = [note for note in table.notes if note != ONE_SEED_NOTE and not mention.search(note)]
    if counts := sorted({row["seeds"] for row in rows if "seeds" in row}):
        span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        notes.insert(0, "One seed, so no test." if span == 1 else f"Means over {span} seeds.")
    return notes


def _get_models(row: Row) -> list[str]:
    return [row["model"]] if "model" in row else row["pair"].split(PAIR_SEPARATOR)


def _rename_models(row: Row, selection: Selection) -> Row:
    label = PAIR_SEPARATOR.join(map(selection.get_label, _get_models(row)))
    return row | {"model" if "model" in row else "pair": label}


def _get_column_name(column: Column) -> str:
    """For example, "HD95 (mm)" gives "hd95"."""
    return slugify(re.sub(r" \(.*\)$", "", column.title)).lower()


def _shorten_titles(sections: Sequence[Section]) -> list[str]:
    """Omit a section's key unless another section has the same title without it."""
    titles = [re.sub(r" \([0-9a-f]{6}\)", "", section.title) for section in sections]
    counts = Counter(titles)
    return [t if counts[t] == 1 else s.title for t, s in zip(titles, sections, strict=True)]


def _list_models(sections: Sequence[Section]) -> set[str]:
    return {model for section in sections for model in section.runs}


def _require_known(kind: str, names: Iterable[str], valid: Collection[str]) -> None:
    for name in names:
        if name not in valid:
            raise create_name_error(kind, name, valid)
