"""Building the document of a set of results."""

from collections.abc import Iterable
from dataclasses import replace

from osabench.report import resource_tables, score_tables
from osabench.report.document import Chapter, Document, Image, Row, Table
from osabench.report.reproduction import describe_reproduction
from osabench.report.verdicts import ONE_SEED_NOTE
from osabench.results.anonymization import anonymize_result
from osabench.results.schema import Result
from osabench.results.sections import Section, group_into_sections
from osabench.runs.declarations import complete_declarations

SCORE_TABLES = {
    "score": score_tables.create_tracks_table,
    "accuracy": score_tables.create_accuracy_table,
    "metrics": score_tables.create_metrics_table,
    "stress": score_tables.create_stress_table,
}


def prepare_for_publication(result: Result) -> Result:
    return anonymize_result(complete_declarations(result))


def build_document(results: Iterable[Result]) -> Document:
    return list(map(build_chapter, group_into_sections(results)))


def build_chapter(
    section: Section, images: Iterable[Image] = (), data_description: str = ""
) -> Chapter:
    blocks = [
        *describe_reproduction(section, data_description),
        *build_tables(section, detailed=True),
        *images,
    ]
    return Chapter(section.title, blocks, _flatten_tables(section))


def build_tables(section: Section, *, detailed: bool = False) -> list[Table]:
    scores = {name: [create_table(section)] for name, create_table in SCORE_TABLES.items()}
    if section.first.protocol.is_recall:
        scores["levels"] = [score_tables.create_levels_table(section)]
    scores["ablation"] = [score_tables.create_ablation_table(section, a) for a in section.ablations]
    scores["breakdown"] = [score_tables.create_breakdown_table(section)] if detailed else []
    tables = _name_tables(scores)
    for table in tables[1:]:
        table.notes[:] = [note for note in table.notes if note != ONE_SEED_NOTE]
    if section.first.split == "val":
        tables = [replace(table, title=f"{table.title}, validation split") for table in tables]
    resources = {
        "speed": resource_tables.create_speed_tables(section),
        "memory": resource_tables.create_memory_tables(section),
        "spectrum": [resource_tables.create_spectrum_table(section)],
        "failures": [resource_tables.create_failure_table(section)],
    }
    return tables + _name_tables(resources)


def _name_tables(groups: dict[str, list[Table]]) -> list[Table]:
    """Omit the empty ones."""
    return [replace(t, name=name) for name, tables in groups.items() for t in tables if t.rows]


def _flatten_tables(section: Section) -> list[Row]:
    """Return a row per model, hardware and mode, and one per unsuccessful run."""
    creators = [*SCORE_TABLES.values(), resource_tables.create_spectrum_table]
    score_rows = [row for create_table in creators for row in create_table(section).rows]
    memory_rows = [row for t in resource_tables.create_memory_tables(section) for row in t.rows]
    speed_rows = [row for t in resource_tables.create_speed_tables(section) for row in t.rows]
    records = []
    for model in section.scored:
        costs = [row for row in speed_rows if row["model"] == model]
        timed = {row["hardware"] for row in costs}
        costs += [r for r in memory_rows if r["model"] == model and r["hardware"] not in timed]
        records += [
            _merge_rows(score_rows, model=model)
            | _merge_rows(memory_rows, model=model, hardware=row.get("hardware", ""))
            | row
            for row in costs or [{}]
        ]
    return records + resource_tables.create_failure_table(section).rows


def _merge_rows(rows: list[Row], **where: str) -> Row:
    return dict(item for row in rows if where.items() <= row.items() for item in row.items())
