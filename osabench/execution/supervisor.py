"""The parent of one worker: it forwards signals, limits the log, and reports the exit status."""

import json
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

MAX_LOG_HEAD_BYTES = 2**22
MAX_LOG_TAIL_BYTES = 2**16
DRAIN_TIMEOUT_SECONDS = 2


def supervise_worker(run_worker: Callable[[], None], channel: int, control: int, log: int) -> None:
    """Each byte on `control` is a signal for the worker, and its end kills the worker."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    output, worker_output = os.pipe()
    if not (pid := os.fork()):
        os.setpgid(0, 0)
        for source, target in [(channel, 0), (channel, 1), (worker_output, 2)]:
            os.dup2(source, target)
        for descriptor in (control, output, log):
            os.close(descriptor)
        run_worker()
    os.close(worker_output)

    def forward_signals() -> None:
        with suppress(OSError):
            while number := os.read(control, 1):
                os.kill(pid, number[0])
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=forward_signals, daemon=True).start()
    (copier := threading.Thread(target=copy_to_log, args=(output, log), daemon=True)).start()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    # A process that a plugin forked would keep the device locked.
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    copier.join(DRAIN_TIMEOUT_SECONDS)
    with suppress(OSError):
        os.write(channel, f"\n{json.dumps(['exit', status])}\n".encode())


def copy_to_log(source: int, log: int) -> None:
    """Keep the start of the output, and its end, where a traceback is."""

    def append_to_log(content: bytes) -> None:
        with suppress(OSError):
            os.write(log, content)

    byte_count, tail = 0, b""
    while chunk := os.read(source, MAX_LOG_TAIL_BYTES):
        head_length = max(0, MAX_LOG_HEAD_BYTES - byte_count)
        append_to_log(chunk[:head_length])
        tail = (tail + chunk[head_length:])[-MAX_LOG_TAIL_BYTES:]
        byte_count += len(chunk)
    if (omitted_count := byte_count - MAX_LOG_HEAD_BYTES - len(tail)) > 0:
        append_to_log(f"\n[{omitted_count:,} bytes of output omitted]\n".encode())
    append_to_log(tail)
