"""The size of the HTML report for 20 models with 3 seeds, and the time to write and open it.

It needs the dev extra and Chromium. With a directory as its argument, it keeps the files there.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from osabench.config import load_protocol
from support.browser import launch_chromium
from support.exam_runs import write_exam_runs

MODEL_COUNT, SEED_COUNT, PATIENT_COUNT, REPEAT_COUNT = 20, 3, 40, 5
PAINTED = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def measure_page(directory: Path) -> None:
    protocol = load_protocol("phantom", {"data.phantom.test": 3})
    means = {f"model-{index}": 86 - 0.4 * index for index in range(MODEL_COUNT)}
    write_exam_runs(directory, protocol, means, SEED_COUNT, PATIENT_COUNT)
    path, seconds = directory / "report.html", {"write": [], "open": [], "draw the viewer": []}
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "osabench", "report", directory]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds["write"].append(time.perf_counter() - start_time)
        # A new browser each time, so that no script is cached.
        with launch_chromium() as browser:
            page = browser.new_page()
            start_time = time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate(PAINTED)
            seconds["open"].append((open_time := time.perf_counter()) - start_time)
            page.evaluate("document.querySelector('.timeline').scrollIntoView()")
            page.locator(".timeline .main-svg").first.wait_for()
            seconds["draw the viewer"].append(time.perf_counter() - open_time)
    print(f"size: {path.stat().st_size / 1e6:.1f} MB")
    for name, values in seconds.items():
        print(f"{name}: median {median(values):.2f} s, at most {max(values):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_page(Path(sys.argv[1] if sys.argv[1:] else temporary_directory).resolve())
