"""Atomic creation of a clip's output directory."""

import errno
import os
import shutil
import signal
import threading
import uuid
from itertools import count
from pathlib import Path
from typing import Self


class StagingDirectory:
    """A hidden directory in `parent`, with mode 0700. Exit, SIGTERM and SIGHUP remove it."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / f".{uuid.uuid4().hex}.partial"
        self._handled_signals: list[signal.Signals] = []

    def __enter__(self) -> Self:
        self.path.mkdir(mode=0o700, parents=True)
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(signal_number) == signal.SIG_DFL:
                    signal.signal(signal_number, self._handle_signal)
                    self._handled_signals.append(signal_number)
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        while self._handled_signals:
            signal.signal(self._handled_signals.pop(), signal.SIG_DFL)

    def publish(self, name: str) -> Path:
        """Rename the directory to the first unused of `name`, `name-2`, ..., and return it."""
        suffixes = (f"-{number}" for number in count(2))
        target = self.path.with_name(name)
        while not self._try_rename(target):
            target = self.path.with_name(name + next(suffixes))
        return target

    def _try_rename(self, target: Path) -> bool:
        # rename() replaces only an empty directory, so never the output of a concurrent command.
        if os.path.lexists(target):
            return False
        try:
            self.path.rename(target)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise
            return False
        return True

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        # Clean up here, because a callback from native code would discard an exception.
        self.__exit__()
        signal.raise_signal(signal_number)
        # Reached only as PID 1, for which the default action is to ignore the signal.
        raise SystemExit(128 + signal_number)
