"""A request, from a signal handler, that training saves a checkpoint after its current step."""

from collections.abc import Callable

_callbacks: list[Callable[[], None]] = []


def request_checkpoint(on_saved: Callable[[], None]) -> None:
    _callbacks.append(on_saved)


def is_checkpoint_requested() -> bool:
    return bool(_callbacks)


def confirm_checkpoint() -> None:
    while _callbacks:
        _callbacks.pop()()
