"""Sharing an iterator between two consumers."""

from collections.abc import Iterable, Iterator
from itertools import tee


def duplicate_iterator[T](items: Iterable[T]) -> tuple[Iterator[T], ...]:
    """Like `tee`, which would copy `items` if it is a tee, and leave it holding every item."""
    return tee(item for item in items)
