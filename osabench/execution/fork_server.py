"""A process that imports torch once and forks the workers, which saves seconds for each job.

It imports no plugin and runs no tensor operation, so no job can affect another through it.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import IO, Literal

from osabench.execution import worker
from osabench.execution.supervisor import supervise_worker
from osabench.utils.cpu import get_cpu_name

# glibc would return large blocks to the system after every step, and page-fault them in again.
_MALLOC_SETTINGS = ("mmap_max=0", f"trim_threshold={2**36}", "hugetlb=1")
ALLOCATOR_VARIABLES = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{s}" for s in _MALLOC_SETTINGS)}
# -P keeps the user's working directory off the import path.
PYTHON_COMMAND = [sys.executable, "-P", "-m"]
ABORT_TIMEOUT_SECONDS = 2
KILL_TIMEOUT_SECONDS = 60
"""A process that is blocked in a driver or a file system cannot be killed."""


class WorkerProcess:
    """The command's end of a worker: `events` has its output, and finally ["exit", status]."""

    def __init__(self, channel: socket.socket, control: socket.socket) -> None:
        self.events, self._channel, self._control = channel.makefile("r"), channel, control

    def set_timeout(self, seconds: float) -> None:
        """Make `events` raise a TimeoutError after that long without an event."""
        self._channel.settimeout(seconds)

    def send_line(self, line: str) -> None:
        # A worker that has died is reported through `events`.
        with suppress(OSError):
            self._channel.sendall(f"{line}\n".encode())

    def send_signal(self, signal_number: int) -> None:
        with suppress(OSError):
            self._control.send(bytes([signal_number]))

    def abort(self) -> None:
        """Have the worker log the stacks of its threads and exit."""
        self.send_signal(worker.ABORT_SIGNAL)
        self._wait_for_exit(ABORT_TIMEOUT_SECONDS)

    def kill(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Kill the worker, and wait until it has ended."""
        self.kill()
        with self._control, self._channel, self.events:
            self._wait_for_exit(KILL_TIMEOUT_SECONDS)

    def _wait_for_exit(self, timeout: float) -> None:
        with suppress(OSError):
            self._control.settimeout(timeout)
            self._control.recv(1)


class ForkServer:
    def __init__(self) -> None:
        self._socket, server_socket = socket.socketpair()
        with server_socket:
            self._process = subprocess.Popen(
                [*PYTHON_COMMAND, __name__],
                stdin=server_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=ALLOCATOR_VARIABLES | os.environ,
                start_new_session=True,
            )

    def start_worker(self, log_file: IO[str], mode: Literal["fork", "exec"]) -> WorkerProcess:
        """With "exec", the worker is a new interpreter, since CUDA does not survive a fork."""
        channel, worker_channel = socket.socketpair()
        control, worker_control = socket.socketpair()
        with worker_channel, worker_control:
            descriptors = [worker_channel.fileno(), worker_control.fileno(), log_file.fileno()]
            socket.send_fds(self._socket, [mode.encode()], descriptors)
        return WorkerProcess(channel, control)

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()


def _run_worker(mode: bytes) -> None:
    if mode == b"exec" or sys.platform != "linux":
        os.execv(sys.executable, [*PYTHON_COMMAND, worker.__name__])
    worker.main()


def main() -> None:
    # Slurm signals every process of a job. The command requeues it, which ends the workers.
    slurm_signals = [signal.SIGTERM, signal.SIGUSR2] if "SLURM_JOB_ID" in os.environ else []
    for signal_number in [worker.CHECKPOINT_SIGNAL, *slurm_signals]:
        signal.signal(signal_number, signal.SIG_IGN)
    (cpu_lookup := threading.Thread(target=get_cpu_name)).start()
    # A worker repeats an import that fails, and logs the error.
    with suppress(Exception):
        for name in [
            "osabench.execution.executor",
            *import_module("osabench.tasks").PRELOADED_MODULES,
        ]:
            import_module(name)
    cpu_lookup.join()
    # The kernel then reaps the supervisors.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while (request := socket.recv_fds(requests, 4, 3))[0]:
        mode, descriptors, *_ = request
        if not os.fork():
            try:
                supervise_worker(partial(_run_worker, mode), *descriptors)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main()
