"""The leaderboard's first table: each model's score in every section that has tracks."""

from collections import Counter
from collections.abc import Sequence

from osabench.core.protocol import BENCHMARK_VERSION
from osabench.report.averages import MODEL_COLUMN, average_records
from osabench.report.document import Chapter, Column, Document, Table
from osabench.report.resource_tables import create_speed_tables
from osabench.report.score_tables import ESTIMATE, create_tracks_table
from osabench.results.sections import Section


def build_overview(sections: Sequence[Section]) -> Document:
    """The order is that of the largest exam section. The document is empty without scores."""
    scores = [
        (section, {row["model"]: row for row in create_tracks_table(section).rows})
        for section in sections
        if section.first.provenance.benchmark_version == BENCHMARK_VERSION
        and any(result.tracks for result in section.results)
    ]
    if not scores:
        return []
    scores.sort(key=lambda item: _get_sort_key(item[0]))
    main, columns = scores[0][0], [MODEL_COLUMN]
    rows = {model: {"model": model} for _, section_rows in scores for model in section_rows}
    name_counts = Counter(section.first.protocol.name for section, _ in scores)
    for index, (section, section_rows) in enumerate(scores):
        name, key = section.first.protocol.name, f"score{index}"
        columns.append(Column(section.title if name_counts[name] > 1 else name, *ESTIMATE, key=key))
        for model, row in section_rows.items():
            rows[model] |= {key: row["score"], f"{key}_margin": row["score_margin"]}
    columns += [
        Column("Stream fps", "{stream_fps:.0f}"),
        Column("State (bytes)", "{state_bytes:,.0f}"),
        Column("Effective rank", "{effective_rank:.1f}"),
    ]
    for model, runs in main.scored.items():
        rows[model] |= average_records(part for run in runs for part in (run.memory, run.spectrum))
    notes = [f"The order and the rank are those of {main.title}."]
    speed_tables = [
        (section, table) for section, _ in scores for table in create_speed_tables(section)
    ]
    if speed_tables:
        section, table = max(speed_tables, key=lambda item: len(item[1].rows))
        for row in table.rows:
            memory = average_records(run.memory for run in section.scored[row["model"]])
            rows[row["model"]] |= memory | {"stream_fps": row["stream_fps"]}
        notes.append(f"Speed and state are from {section.title}, under “{table.title}”.")
    notes.append(
        "Each section has its verdicts, which are paired and so sharper than these intervals."
    )
    overview = Table("Score (95 % intervals)", columns, list(rows.values()), [" ".join(notes)])
    return [Chapter("Overview", [overview])]


def _get_sort_key(section: Section) -> tuple[bool, int, bool]:
    """Exams precede recall. Of two with as many models, the one that anyone can join is first."""
    protocol = section.first.protocol
    return protocol.is_recall, -len(section.scored), protocol.name != "phantom"
