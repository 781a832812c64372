"""Documents as GitHub's markdown."""

import re

from osabench.report.document import Block, Document, Image, Paragraph, ShellCommand, Table
from osabench.utils.text import to_single_line


def render_markdown(document: Document) -> str:
    chapters = ([f"## {_escape_text(c.title)}", *map(render_block, c.blocks)] for c in document)
    return "\n".join("\n\n".join(blocks) + "\n" for blocks in chapters)


def render_chapter_link(title: str, description: str) -> str:
    """Render a list item that links to a chapter, by the anchor that GitHub gives its heading."""
    anchor = re.sub(r"[^\w -]", "", to_single_line(title).lower()).replace(" ", "-")
    return f"- [{_escape_text(title)}](#{anchor}): {_escape_text(description)}\n"


def render_block(block: Block) -> str:
    match block:
        case Paragraph(text):
            return _escape_text(text)
        case ShellCommand(text):
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
            return f"{fence}sh\n{to_single_line(text)}\n{fence}"
        case Image(caption, relative_path):
            return f"![{_escape_text(caption)}]({relative_path})"
        case Table():
            columns, cells = block.format_cells()
            titles = [column.title for column in columns]
            header, *rows = [list(map(_escape_text, row)) for row in [titles, *cells]]
            alignments = [":--" if column.text else "--:" for column in columns]
            grid = "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *rows])
            notes = map(_escape_text, block.notes)
            return "\n\n".join([f"### {_escape_text(block.title)}", grid, *notes])


def _escape_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", to_single_line(text))
