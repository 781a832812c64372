"""The errors that osabench raises deliberately."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class InputError(Exception):
    """Bad usage or input. The message names the cause and the remedy."""


class DivergenceError(Exception):
    """A model's loss or output is not finite."""


class DeviceBusyError(OSError):
    """Other processes hold a GPU, or too much of its memory."""


class ContractError(AssertionError):
    """A model failed one of the checks of `osabench check`."""


def create_name_error(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """Create the error for an unknown name, which suggests the closest valid ones."""
    names = sorted(valid)
    if nearest := get_close_matches(name.lower(), names):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(nearest)}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names) or '(none)'}.")


def summarize_error(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def require_passed_checks(errors: Mapping[str, str | None]) -> None:
    if messages := [f"[{check}] {error}" for check, error in errors.items() if error]:
        raise ContractError(" ".join(messages))
