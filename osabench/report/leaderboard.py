"""The leaderboard: a directory of results, and the page and figures generated from them."""

import logging
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from osabench.report.builder import build_chapter, prepare_for_publication
from osabench.report.document import Chapter, Column, Image, Paragraph, Table
from osabench.report.figures import FIGURES, draw_figures
from osabench.report.overview import build_overview
from osabench.report.plotting import apply_style, encode_figure
from osabench.report.renderers.markdown import render_chapter_link, render_markdown
from osabench.results.schema import Result
from osabench.results.sections import compute_section_key, group_into_sections
from osabench.results.storage import load_result
from osabench.utils.errors import InputError
from osabench.utils.files import read_text, write_atomically
from osabench.utils.hashing import compute_digest
from osabench.utils.text import slugify

log = logging.getLogger(__name__)

MAX_PAGE_MB = 256
FIGURE_LINK = re.compile(
    rf"^!\[.*\]\((figures/[\w-]+-[0-9a-f]{{6}}/(?:{'|'.join(FIGURES)})\.svg)\)$", re.MULTILINE
)
"""Matches the figures that a generated page links to: the only files that are ever deleted."""
INTRODUCTION = """\
# Leaderboard

`osabench leaderboard` generates this page from the files in `results/`: do not edit it by hand.
Models are ranked only within a section, where protocol, decoded data, split and benchmark version
agree. The manual's `docs/metrics.md` defines the columns and the verdicts.

On a CPU, a section's command gives its very scores with the same processor, threads and libraries.
With others, training takes another path, as it does with another seed.
"""


class _QuotedTable(BaseModel, extra="forbid"):
    title: str
    source: str
    columns: list[str]
    rows: list[list[str]]

    def create_table(self) -> Table:
        columns = [Column(title, f"{{c{i}}}", text=i == 0) for i, title in enumerate(self.columns)]
        rows = [{f"c{i}": cell for i, cell in enumerate(row)} for row in self.rows]
        return Table(f"{self.title} (quoted)", columns, rows, [self.source])


@dataclass(frozen=True)
class Leaderboard:
    directory: Path

    @property
    def page(self) -> Path:
        return self.directory / "README.md"

    def load_results(self) -> dict[Path, Result]:
        results = {}
        for path in sorted(self.directory.glob("results/**/[!.]*.json")):
            if not _is_rankable(result := load_result(path)):
                raise InputError(f"{path} is not a test result of `osabench run`. Remove it.")
            results[path] = prepare_for_publication(result)
        return results

    def add_results(self, new_results: Sequence[Result]) -> list[Result]:
        """Regenerate, and return the added results. Nothing is written until all is rendered."""
        old_page = read_text(self.page, MAX_PAGE_MB) if self.page.exists() else INTRODUCTION
        if not old_page.startswith(INTRODUCTION[:40]):
            raise InputError(f"{self.page} is not a generated leaderboard. Choose another --out.")
        results, added = self.load_results(), {}
        if count := sum(not _is_rankable(result) for result in new_results):
            log.warning("Omitted: %d results that are not test results of `osabench run`.", count)
        for result in sorted(filter(_is_rankable, new_results), key=Result.model_dump_json):
            old = results.get(path := self._get_result_path(result))
            if not old or _rate_completeness(result) >= _rate_completeness(old):
                results[path] = added[path] = prepare_for_publication(result)
        page, figures = self._render_page(results.values(), encode_figures=True)
        for path, result in added.items():
            result.save(path, public=True)
        for name, content in figures.items():
            write_atomically(self.directory / name, content, public=True)
        write_atomically(self.page, page, public=True)
        for name in set(FIGURE_LINK.findall(old_page)) - figures.keys():
            (self.directory / name).unlink(missing_ok=True)
        return list(added.values())

    def list_stale_files(self) -> list[Path]:
        """Figures need only exist, since their bytes vary with Matplotlib's version."""
        page, figures = self._render_page(self.load_results().values(), encode_figures=False)
        is_current = self.page.exists() and read_text(self.page, MAX_PAGE_MB) == page
        missing = [path for name in figures if not (path := self.directory / name).exists()]
        return missing if is_current else [self.page, *missing]

    def _get_result_path(self, result: Result) -> Path:
        source, hardware = result.provenance.source_digest, result.provenance.hardware
        key = compute_digest(compute_section_key(result), result.model, source, str(hardware))
        name = f"{slugify(result.model)}-seed{result.seed}-{key[:8]}.json"
        return self.directory / "results" / slugify(result.protocol.name) / name

    def _render_page(
        self, results: Iterable[Result], *, encode_figures: bool
    ) -> tuple[str, dict[str, bytes]]:
        sections, document, figures = group_into_sections(results), [], {}
        descriptions = self._read_toml("data.toml", dict[str, str])
        with apply_style():
            for section in sections:
                first, images = section.first, []
                prefix = f"figures/{slugify(first.protocol.name)}-{compute_section_key(first)[:6]}"
                for name, caption, figure in draw_figures(section):
                    images.append(Image(caption, path := f"{prefix}/{name}.svg"))
                    figures[path] = encode_figure(figure, "svg") if encode_figures else b""
                description = descriptions.get(first.data.digest, "") if first.data else ""
                document.append(build_chapter(section, images, description))
        if quoted := self._read_toml("published.toml", dict[str, list[_QuotedTable]]).get("table"):
            caveat = Paragraph("Quoted from the papers, and not measured here.")
            document.append(
                Chapter("Published figures", [caveat, *(q.create_table() for q in quoted)])
            )
        contents = "".join(render_chapter_link(s.title, ", ".join(s.runs)) for s in sections)
        parts = INTRODUCTION, render_markdown(build_overview(sections)), contents
        return "\n".join(filter(None, [*parts, render_markdown(document)])), figures

    def _read_toml[T](self, name: str, expected_type: type[T]) -> T:
        path = self.directory / name
        try:
            content = tomllib.loads(read_text(path)) if path.exists() else {}
            return TypeAdapter(expected_type).validate_python(content)
        except (tomllib.TOMLDecodeError, ValidationError) as error:
            raise InputError(f"{path} is invalid: {error}") from error


def _is_rankable(result: Result) -> bool:
    return result.split == "test" and bool(result.data) and not result.trained_on


def _rate_completeness(result: Result) -> tuple[bool, bool]:
    return result.status == "ok", result.speed is not None
