"""How long a plugin's code may run without reporting progress."""

import os
from contextlib import suppress

from osabench.utils.errors import InputError

TIMEOUT_VARIABLE = "OSABENCH_TIMEOUT_SECONDS"
DEFAULT_TIMEOUT_SECONDS = 900
CHECK_TIMEOUT_SECONDS = 180
MAX_TIMEOUT_SECONDS = 10**6


def get_progress_timeout(*, is_check: bool) -> float:
    default = CHECK_TIMEOUT_SECONDS if is_check else DEFAULT_TIMEOUT_SECONDS
    text = os.environ.get(TIMEOUT_VARIABLE) or default
    with suppress(ValueError):
        if (seconds := float(text)) > 0:
            return min(seconds, MAX_TIMEOUT_SECONDS)
    raise InputError(f"{TIMEOUT_VARIABLE} must be a positive number, not {text!r}.")
