"""One renderer for each output format. Whatever a document contains stays text in it."""

from osabench.report.document import Document
from osabench.report.renderers.latex import render_latex
from osabench.report.renderers.markdown import render_markdown
from osabench.utils.text import format_csv


def render_csv(document: Document) -> str:
    rows = [{"section": chapter.title} | row for chapter in document for row in chapter.records]
    return format_csv(rows)


RENDERERS = {"markdown": render_markdown, "latex": render_latex, "csv": render_csv}
