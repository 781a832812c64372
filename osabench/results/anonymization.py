"""Removing what could identify a patient from a result that is to be published."""

import re

from osabench.results.schema import Result

PUBLIC_ERRORS = {
    "over-budget": "its memory use exceeds budget.memory_mb",
    "diverged": "its loss, output or state is not finite",
    "failed": "it failed a check or crashed",
}


def anonymize_result(result: Result) -> Result:
    """Replace patient ids by indices, which pair runs equally well, and errors by fixed text."""
    patients = {
        f"{index:07d}": result.patients[id] for index, id in enumerate(sorted(result.patients))
    }
    error = PUBLIC_ERRORS.get(result.status)
    if error and (exception := re.match(r"[A-Za-z]*(Error|Exception): ", result.error or "")):
        error = exception[0] + error
    return result.replace(patients=patients, error=error)
