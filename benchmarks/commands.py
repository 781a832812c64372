"""Wall time and peak RAM of each command, on a small and a large input. RAM excludes workers.

echonet_size.py and many_results.py have the large inputs of `data` and `leaderboard`, and
report_page.py that of `report`.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path


def time_command(command: str) -> None:
    start_time = time.perf_counter()
    arguments = [sys.executable, "-m", "osabench", *command.split()]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds = time.perf_counter() - start_time
    print(f"{seconds:6.1f} s {usage.ru_maxrss / 1024:6,.0f} MB  {command}", flush=True)


def write_video(name: str, frame_count: int, zoom: int) -> None:
    """Call this in another process: a command's `ru_maxrss` is at least that of its parent."""
    from osabench.config import load_protocol
    from osabench.data.dataset import open_dataset
    from osabench.media.video_writer import open_video_writer

    frames = open_dataset(load_protocol("phantom").data, None, ["val"]).splits["val"][0].frames
    with open_video_writer(Path(name), 25) as write:
        for frame in islice(cycle(frames), frame_count):
            write(frame.repeat(zoom, 0).repeat(zoom, 1))


def time_clip_commands(run: Path) -> None:
    """`score` compares the exported file's masks with the run's."""
    for name, frame_count, zoom in (("36x96", 36, 1), ("2000x768", 2000, 8)):
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_video, f"{name}.mp4", frame_count, zoom).result()
        time_command(f"predict {run} {name}.mp4")
        time_command(f"predict int8.onnx {name}.mp4 --out int8")
        rows = f"clip,masks,patient,split\n{name}.mp4,predictions/{name}/masks,{name},test\n"
        Path("manifest.csv").write_text(rows)
        time_command("data --protocol manifest --data .")
        time_command("score int8 --name int8 --protocol manifest --data . --out scores")


def time_large_export() -> None:
    """One training step suffices, since the time of an export does not depend on the weights."""
    time_command(
        "run --models osa --protocol camus --set data.reader=phantom --set budget.steps=1 "
        "--set data.phantom.train=6 --set data.phantom.test=1 --set stress.long_clips=0"
    )
    [run] = Path("runs/camus").glob("osa-*")
    time_command(f"export {run} --out large.onnx")


def main() -> None:
    for command in ("--help", "protocols", "models", "new mine", "check mine.py", "check osa"):
        time_command(command)
    time_command("run --plugin mine.py --protocol recall --models mine,baseline")
    time_command("tune --plugin mine.py --protocol recall --models mine --grid key_dim=16,64")
    for _ in ("cold cache, untrained", "all reused"):
        time_command("run --models osa,baseline")
    [run] = Path("runs/phantom").glob("osa-*")
    for command in ("cache", "report runs", "leaderboard runs"):
        time_command(command)
    time_command(f"evaluate {run} --set data.phantom.test=2")
    time_command(f"evaluate {run} --set data.phantom.test=60")
    time_command("speed --models osa --size 64")
    time_command("speed --models osa --size 384")
    time_command("tune --models osa --grid ns_steps=1,3 --out tuning")
    time_command(f"export {run} --int8 --out int8.onnx")
    time_command(f"export {run} --out float32.onnx")
    time_large_export()
    time_clip_commands(run)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["OSABENCH_CACHE"] = str(Path(directory, "cache"))
        main()
