"""The callbacks through which long operations report their progress."""

from collections.abc import Callable

type ProgressCallback = Callable[[str, float | None], None]
"""Takes a label and the completed fraction, or None when the labelled operation has ended."""
type ScalarLogger = Callable[[str, float, int], None]
"""Takes a tag, a value and a step."""


def ignore_scalar(tag: str, value: float, step: int) -> None:
    pass


def ignore_progress(label: str, fraction: float | None) -> None:
    pass
