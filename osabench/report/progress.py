"""Progress bars on standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from osabench.utils.progress import ProgressCallback
from osabench.utils.text import to_single_line


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show a bar for each label or, without a terminal, print a line for each quarter."""
    console = Console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        # Redrawing takes time from the runs that are being measured.
        refresh_per_second=1,
        speed_estimate_period=120,
        redirect_stdout=False,
    )
    tasks: dict[str, progress.Task] = {}
    lock = threading.Lock()

    def update_bar(label: str, fraction: float | None) -> None:
        with lock:
            if fraction is None:
                if label in tasks:
                    bars.remove_task(tasks.pop(label).id)
                return
            if label not in tasks:
                bars.add_task(to_single_line(label), total=1, completed=fraction)  # type: ignore[arg-type]
                tasks[label] = bars.tasks[-1]
                if "waiting" in label and not console.is_terminal:
                    print(label, file=sys.stderr)
            task = tasks[label]
            new_quarter = int(4 * task.completed) < int(4 * fraction) < 4
            bars.update(task.id, completed=fraction)
            if (
                new_quarter
                and not console.is_terminal
                and (seconds := task.time_remaining or 0) > 5
            ):
                print(f"{task.description} {fraction:.0%}, {seconds:.0f} s left", file=sys.stderr)

    if console.is_terminal or console.is_jupyter:
        with bars:
            yield update_bar
    else:
        yield update_bar
