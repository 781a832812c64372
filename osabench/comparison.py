"""The return value of `run` and `evaluate`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from osabench.report import resource_tables, score_tables
from osabench.report.builder import build_tables
from osabench.report.document import Table, create_data_frame
from osabench.report.page import PAGE_FILE, write_page
from osabench.report.renderers.terminal import print_tables
from osabench.report.run_report import write_report
from osabench.report.verdicts import list_verdicts
from osabench.results.schema import Result
from osabench.results.sections import Section, group_into_sections
from osabench.results.streams import STREAMS_FILE
from osabench.runs.run import Run
from osabench.utils.hashing import compute_digest

if TYPE_CHECKING:
    import polars as pl


def _create_frame_property(create_tables: Callable[[Section], Table | list[Table]]) -> property:
    def create_frame(comparison: "Comparison") -> "pl.DataFrame":
        rows = []
        for tables in map(create_tables, group_into_sections(comparison.results)):
            for table in tables if isinstance(tables, list) else [tables]:
                rows += table.rows
        return create_data_frame(rows)

    return property(create_frame)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Runs, and their tables as polars frames with a row per model."""

    runs: list[Run]
    report: Path | None = None
    page: Path | None = None
    """The HTML report."""

    def __repr__(self) -> str:
        models = list(dict.fromkeys(result.model for result in self.results))
        return f"Comparison(models={models}, run_count={len(self.runs)})"

    @property
    def results(self) -> list[Result]:
        return [run.result for run in self.runs]

    tracks = _create_frame_property(score_tables.create_tracks_table)
    metrics = _create_frame_property(score_tables.create_metrics_table)
    accuracy = _create_frame_property(score_tables.create_accuracy_table)
    stress = _create_frame_property(score_tables.create_stress_table)
    speed = _create_frame_property(resource_tables.create_speed_tables)
    memory = _create_frame_property(resource_tables.create_memory_tables)
    spectrum = _create_frame_property(resource_tables.create_spectrum_table)

    @property
    def verdicts(self) -> "pl.DataFrame":
        """A row for each metric and pair of models, as `osabench report --json` prints them."""
        return create_data_frame(list_verdicts(group_into_sections(self.results)))

    def show(self) -> None:
        """Print the tables, as the command does."""
        for section in group_into_sections(self.results):
            print_tables(build_tables(section))


def create_comparison(runs: list[Run]) -> Comparison:
    """The markdown is on the largest section. There are several only across kinds of hardware."""
    sections = group_into_sections(run.result for run in runs)
    example_files = {
        run.result.model: file
        for run in reversed(runs)
        if run.result.status == "ok" and (file := run.path / "examples.npz").exists()
    }
    name = f"report-{compute_digest(sorted(run.path.name for run in runs))[:8]}"
    section = max(sections, key=lambda section: len(section.scored))
    directory = runs[0].path.parent / name
    report = write_report(section, dict(sorted(example_files.items())), directory)
    stream_files = [run.path / STREAMS_FILE for run in runs]
    page = write_page((run.result for run in runs), stream_files, directory / PAGE_FILE)
    return Comparison(runs, report, page)
