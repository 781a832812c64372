"""A process that executes one job, and sends events to standard output.

Standard input carries the job, and then a line whenever it is this worker's turn on the device.
"""

import faulthandler
import json
import logging
import os
import signal
import sys

from osabench.utils.checkpoint_request import request_checkpoint

CHECKPOINT_SIGNAL = signal.SIGUSR1
ABORT_SIGNAL = signal.SIGALRM


def main() -> None:
    # Whatever a plugin prints goes to the log, not to the event stream.
    events = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    faulthandler.register(ABORT_SIGNAL, chain=True)
    request = sys.stdin.readline()

    def send_event(kind: str, *content: object) -> None:
        events.write(json.dumps([kind, *content]) + "\n")

    def wait_for_turn() -> None:
        send_event("turn")
        sys.stdin.readline()

    def handle_checkpoint_signal(*_: object) -> None:
        request_checkpoint(lambda: send_event("saved"))

    class ForwardingHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name != "osabench.registry":
                send_event("warning", record.getMessage())

    # On pre-emption or scancel, Slurm sends SIGTERM some seconds before SIGKILL.
    for signal_number in [CHECKPOINT_SIGNAL] + [signal.SIGTERM] * ("SLURM_JOB_ID" in os.environ):
        signal.signal(signal_number, handle_checkpoint_signal)
    logging.getLogger("osabench").addHandler(ForwardingHandler())
    from osabench.execution.executor import execute_job

    execute_job(request, send_event, wait_for_turn)
    sys.stdout.flush()
    # Tearing torch down takes a second and gains nothing.
    os._exit(0)


if __name__ == "__main__":
    main()
