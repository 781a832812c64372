"""Execution of the contract checks, and conversion of their exceptions to messages."""

import traceback
from collections.abc import Callable
from pathlib import Path

import torch

from osabench.contract.assertions import CheckError
from osabench.contract.checks import CHECKS, check_long_clip
from osabench.contract.lifecycle import check_lifecycle
from osabench.contract.probe import Probe
from osabench.core.memory import Dims, Enhancer, Memory

LIBRARY_PREFIXES = (f"{Path(__file__).parents[1]}/", f"{Path(torch.__file__).parent}/")


def run_contract_checks(
    create_memory: Callable[[Dims], Memory], enhancer: type[Enhancer], dims: Dims, *, quick: bool
) -> dict[str, str | None]:
    """Return each check's error message, or None if it passes. Stop early if `shapes` fails."""
    messages: dict[str, str | None] = {}
    for name, check in (CHECKS | {"train and stream": check_lifecycle}).items():
        if quick and check is check_long_clip:
            continue
        if check is check_lifecycle and any(messages.values()):
            break
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            try:
                check(Probe(create_memory, enhancer, dims))
                messages[name] = None
            except CheckError as error:
                messages[name] = str(error)
            except Exception as error:
                messages[name] = _format_exception(error)
        if messages["shapes"]:
            break
    return messages


def _format_exception(error: Exception) -> str:
    """Format `error` with its innermost stack frame outside osabench and torch."""
    location = ""
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith(LIBRARY_PREFIXES):
            location = f" in {frame.name} ({Path(frame.filename).name}, line {frame.lineno})"
    notes = getattr(error, "__notes__", [])
    return " ".join([f"{type(error).__name__}{location}: {str(error).rstrip('.')}.", *notes])
