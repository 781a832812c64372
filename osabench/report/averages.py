"""Averaging the records of a model's runs into one row."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from osabench.report.document import Column, Row
from osabench.results.schema import Record

MODEL_COLUMN = Column("Model", "{model}", text=True)


def average_records(records: Iterable[Record | None]) -> Row:
    """For each scalar field, take the mean of numbers or the first string."""
    fields: dict[str, list] = defaultdict(list)
    for record in filter(None, records):
        for name, value in record:
            if isinstance(value, int | float | str | None):
                fields[name] += [] if value is None else [value]
    return {
        name: None if not values else values[0] if isinstance(values[0], str) else fmean(values)
        for name, values in fields.items()
    }
