"""The standard output of the commands."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def redirect_prints() -> Iterator[None]:
    """Send what a plugin prints to standard error, where it cannot corrupt the JSON output."""
    with redirect_stdout(sys.stderr):
        yield


def print_output(as_json: bool, value: object, print_text: Callable[[], object]) -> None:
    if as_json:
        print(json.dumps(value))
    else:
        print_text()
