"""The HTML page of a set of results, with the streams that their runs have stored."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from osabench.report.builder import build_tables, prepare_for_publication
from osabench.report.charts import CHARTS
from osabench.report.document import Chart, ComparedStream, PageChapter
from osabench.report.renderers.html import render_html
from osabench.report.reproduction import describe_reproduction
from osabench.report.styles import create_legend, rank_models
from osabench.report.verdicts import create_verdict_grids, emphasize_best, summarize_section
from osabench.results.schema import Result
from osabench.results.sections import Section, compute_section_key, group_into_sections
from osabench.results.storage import load_result
from osabench.results.streams import load_streams
from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically

log = logging.getLogger(__name__)
PAGE_FILE = "report.html"


def write_page(results: Iterable[Result], stream_files: Iterable[Path], path: Path) -> Path:
    """Only the owner can read the file, since the streams are images of patients."""
    sections = group_into_sections(map(prepare_for_publication, results))
    files = {
        _identify_run(load_result(result_file)): file
        for file in stream_files
        if file.exists() and (result_file := file.with_name("result.json")).exists()
    }
    chapters = [_build_chapter(section, files) for section in sections]
    write_atomically(path, render_html(chapters, create_legend(sections)))
    return path


def _build_chapter(section: Section, files: Mapping[object, Path]) -> PageChapter:
    charts = [
        Chart(caption, panels)
        for caption, generate_panels in CHARTS.values()
        if (panels := [panel for panel in generate_panels(section) if panel.series])
    ]
    summary = summarize_section(section)
    tables = [
        replace(table, notes=[note for note in table.notes if note not in summary])
        for table in build_tables(section, detailed=True)
    ]
    return PageChapter(
        title=section.title,
        summary=summary,
        models=rank_models(section),
        tables=[emphasize_best(table, section) for table in tables],
        grids=create_verdict_grids(section),
        streams=_collect_streams(section, files),
        charts=charts,
        reproduction=describe_reproduction(section),
    )


def _collect_streams(section: Section, files: Mapping[object, Path]) -> list[ComparedStream]:
    """Join the streams of each model's first seed. Their footage is kept once."""
    streams: dict[tuple[str, str], ComparedStream] = {}
    for model, runs in section.scored.items():
        file = next(filter(None, (files.get(_identify_run(run)) for run in runs)), None)
        try:
            stored_streams = load_streams(file) if file else []
        except InputError as error:
            log.warning("%s The viewer omits %s.", error, model)
            continue
        for stored in stored_streams:
            key = stored.footage.track, stored.footage.clip
            stream = streams.setdefault(key, ComparedStream(stored.footage, {}))
            stream.predictions[model] = stored.prediction
    return list(streams.values())


def _identify_run(result: Result) -> object:
    origin = result.provenance
    weights = result.model, result.seed, origin.source_digest, origin.training_digest
    return compute_section_key(result), weights
