"""A document's tables as LaTeX for a two-column page. It needs the booktabs package."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from osabench.report.document import Column, Document, Table
from osabench.utils.text import slugify, to_single_line

COLUMN_CHARACTERS = 50
"""About as many as fit into one of two columns, counting two for the space between cells."""
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", GREEK_NAMES.split(), strict=True))
GREEK |= {char: GREEK[char.lower()].capitalize() for char in "ΓΔΘΛΞΠΣΥΦΨΩ"}
ESCAPES = (
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}
    | {char: f"$\\{name}$" for char, name in GREEK.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "µ": r"$\mu$",
        "×": r"$\times$",
        "²": "$^2$",
        "−": "$-$",
        "–": "--",
    }
    | {char: char for char in "ßøØæÆœŒłŁ°†‡‘’“”—"}
)
ACCENTED_LETTER = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c\u0327]")


def render_latex(document: Document) -> str:
    blocks, label_counts = [], Counter[str]()
    for chapter in document:
        for table in chapter.tables:
            label_counts[label := slugify(chapter.title) + "-" + table.name] += 1
            suffix = f"-{label_counts[label]}" * (label_counts[label] > 1)
            blocks.append(_render_table(table, chapter.title, label + suffix) + "\n\n")
    return "".join(blocks)


def _render_table(table: Table, chapter_title: str, label: str) -> str:
    columns, cells = table.format_cells()
    titles = [column.title for column in columns]
    width = sum(max(map(len, texts)) + 2 for texts in zip(titles, *cells, strict=True))
    environment = "table" if width <= COLUMN_CHARACTERS else "table*"
    caption = _escape_text(" ".join([f"{chapter_title}: {table.title}.", *table.notes]))
    caption = caption.replace(r" \%", r"\,\%")
    rows = (
        _render_row(
            _render_cell(cell, column, (index, column) in table.bold_cells)
            for cell, column in zip(row, columns, strict=True)
        )
        for index, row in enumerate(cells)
    )
    return "\n".join(
        [
            rf"\begin{{{environment}}}[tp]\centering\small",
            r"\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{label}}}",
            r"\providecommand{\resizebox}[3]{#3}% With graphicx, a table that is too wide shrinks.",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('l' if column.text else 'r' for column in columns)}}}",
            r"\toprule",
            _render_row(map(_escape_text, titles)),
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\end{{{environment}}}",
        ]
    )


def _render_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _render_cell(text: str, column: Column, is_bold: bool) -> str:
    escaped = _escape_text(text if column.text else text.replace("-", "−"))
    return rf"\textbf{{{escaped}}}" if is_bold else escaped


def _escape_text(text: str) -> str:
    return "".join(map(_escape_character, unicodedata.normalize("NFC", to_single_line(text))))


def _escape_character(char: str) -> str:
    """A character that pdflatex lacks would stop it, so its code point stands in for it."""
    is_latin = char < "\u0180" and ACCENTED_LETTER.fullmatch(unicodedata.normalize("NFD", char))
    return ESCAPES.get(char) or (char if char.isascii() or is_latin else f"(U+{ord(char):04X})")
