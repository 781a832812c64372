"""The report that `run` and `evaluate` write beside their runs."""

from collections.abc import Mapping
from pathlib import Path

from osabench.report.builder import build_chapter
from osabench.report.document import Image
from osabench.report.renderers import render_markdown
from osabench.results.sections import Section
from osabench.utils.files import write_atomically


def write_report(section: Section, example_files: Mapping[str, Path], directory: Path) -> Path:
    """Write the tables, the figures as PNG and PDF, and overlays of each model's examples."""
    from osabench.report.figures import draw_figures
    from osabench.report.overlays import draw_examples
    from osabench.report.plotting import apply_style, label_split, save_figure

    images = []
    with apply_style():
        figures = list(draw_figures(section))
        if example_files:
            overlays = label_split(draw_examples(example_files), section.first.split)
            figures.append(("overlays", "Best, median and worst cases", overlays))
        for name, caption, figure in figures:
            for suffix in ("png", "pdf"):
                save_figure(figure, directory / f"{name}.{suffix}")
            images.append(Image(caption, f"{name}.png"))
    write_atomically(directory / "README.md", render_markdown([build_chapter(section, images)]))
    return directory / "README.md"
