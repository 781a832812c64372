"""The CUDA tests, and then `osa` on `camus`'s shapes: training and streaming, eager and captured.

Usage: python benchmarks/gpu.py [--no-tests] [KEY=VALUE ...]

It runs from the source tree without installing it, and needs no data and no download.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from unittest.mock import patch

import torch

ROOT = Path(__file__).parents[1]
SETTINGS = {
    "data.reader": "phantom",
    "data.phantom": {"train": 6, "val": 1, "test": 1},
    "network.pretrained": False,
    "budget.steps": 120,
}


def register_source_tree(directory):
    """Make the packages and their entry points visible to this process and its children."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (metadata := directory / f"osabench-{project['version']}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: osabench\nVersion: {project['version']}\n")
    entries = (f"{name} = {module}" for name, module in project["entry-points"]["osabench"].items())
    (metadata / "entry_points.txt").write_text("\n".join(["[osabench]", *entries]))
    sys.path[:0] = map(str, [directory, ROOT, ROOT / "plugins", ROOT / "baselines"])
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)


def release_memory(device):
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)


def time_training(model, protocol, device, directory):
    from osabench import Training
    from osabench.data.dataset import open_dataset
    from osabench.utils.devices import get_peak_memory_mb, get_peak_reserved_mb

    clips = open_dataset(protocol.data, None, ["train"]).splits["train"]
    release_memory(device)
    trained = model.train(Training(protocol, clips, [], 0, device, directory / "unused", float))
    print(
        f"Training, {trained.mode or 'eager'}, checkpointing={protocol.train.checkpointing}: "
        f"{1e3 * trained.seconds / trained.steps:.1f} ms a step, loss {trained.losses[-1]:.3f}, "
        f"{get_peak_memory_mb(device):,.0f} MB, {get_peak_reserved_mb(device) or 0:,.0f} reserved"
    )


def time_streaming(model, protocol, device):
    from osabench.evaluation.latency import measure_speed
    from osabench.runs.provenance import get_hardware

    release_memory(device)
    segmenter = model.create_untrained(protocol, device)
    speed, memory = measure_speed(segmenter, get_hardware(device), float)
    print(
        f"Streaming, {speed.mode}: {speed.stream_fps:,.0f} fps, clips {speed.clip_fps:,.0f} fps, "
        f"memory step {speed.memory_step_us:,.0f} µs, {memory.infer_peak_mb:,.0f} MB"
    )


def run_benchmarks(assignments, directory):
    from osabench.config import load_protocol, parse_assignments
    from osabench.registry import Registry
    from osabench.runs.provenance import get_hardware
    from osabench.utils.devices import initialize_device, select_device

    initialize_device(device := select_device())
    model, settings = Registry().resolve_model("osa"), SETTINGS | parse_assignments(assignments)
    print(f"{get_hardware(device)}, torch {torch.__version__}")
    with patch("osabench.inference.segmenter.NetworkSegmenter.capture"):
        time_streaming(model, load_protocol("camus", settings), device)
    time_streaming(model, load_protocol("camus", settings), device)
    for checkpointing in (False, True):
        for cuda_graph in (False, True):
            variant = {"train.checkpointing": checkpointing, "train.cuda_graph": cuda_graph}
            time_training(model, load_protocol("camus", settings | variant), device, directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        register_source_tree(Path(name))
        os.environ.update(OSABENCH_CACHE=name, OSABENCH_CHECKPOINT_SECONDS="inf")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/test_cuda.py"]
        status = 0 if "--no-tests" in sys.argv else subprocess.run(command, cwd=ROOT).returncode
        run_benchmarks([word for word in sys.argv[1:] if word != "--no-tests"], Path(name))
    sys.exit(status)
