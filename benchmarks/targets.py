"""The speed targets at 256 px, against a bare ResNet-50 that is timed in the same rounds.

Usage: python benchmarks/targets.py [streaming] [compiled] [training] [flat]

It needs no data and no download. gpu.py is its counterpart for CUDA.
"""

import os
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import osabench
from osabench.config import load_protocol
from osabench.registry import Registry
from osabench.utils.devices import get_peak_memory_mb, select_device

ROOT = Path(__file__).parents[1]
DEVICE = select_device("cpu")
CAMUS_ON_PHANTOMS = {
    "data.reader": "phantom",
    "data.phantom": {"train": 6, "val": 1, "test": 1},
    "network.pretrained": False,
    "stress.long_clips": 0,
    "budget.steps": 6,
}


def compare_models(models="osa,delta,baseline", **options):
    reference, *results = osabench.speed(
        f"bare-resnet50,{models}",
        plugins=ROOT / "benchmarks/bare_resnet.py",
        device="cpu",
        **options,
    )
    for result in (reference, *results):
        speed = result.speed
        assert speed, result.error
        print(
            f"{result.model:14} {speed.mode:30}"
            f"stream {speed.stream_fps:6.1f} ± {speed.stream_fps_spread:4.1f} fps"
            f" ({speed.stream_fps / reference.speed.stream_fps:.2f} x,"
            f" {speed.latency_p50_ms:.2f} ms),"
            f" clips {speed.clip_fps:6.1f} ± {speed.clip_fps_spread:4.1f} fps"
        )


def time_streaming():
    compare_models()
    compare_models("osa", overrides={"network.precision": "float32"})


def time_compiled():
    compare_models("osa,baseline", compiled=True)


def time_training():
    protocol = load_protocol("camus", CAMUS_ON_PHANTOMS)
    frames = protocol.train.batch * protocol.train.window
    for override in ({}, {"train.checkpointing": True}, {"train.freeze_stride4": True}):
        with tempfile.TemporaryDirectory() as out:
            overrides = CAMUS_ON_PHANTOMS | override
            [result] = osabench.run(
                "osa", "camus", overrides=overrides, out=out, device="cpu"
            ).results
        assert result.train, result.error
        step = result.train.seconds / result.train.steps
        print(
            f"{override or 'camus'}: {1e3 * step:.0f} ms a step, {frames / step:.1f} frames/s,"
            f" {result.memory.train_peak_mb:,.0f} MB of {result.memory.kind.upper()}"
        )


def time_flat():
    """Time a long stream of small frames, where any growth in the memory's cost shows most."""
    protocol = load_protocol("camus", {"data.size": 64})
    segmenter = Registry().resolve_model("osa").create_untrained(protocol, DEVICE)
    frames = np.random.default_rng(0).integers(0, 256, (32, 64, 64), np.uint8)
    timestamps = []
    for frame_number, frame in enumerate(
        islice(segmenter.stream_frames(cycle(frames), chunk_size=1), 10_100), 1
    ):
        frame.compute_mask((64, 64))
        timestamps.append(time.perf_counter())
        if frame_number - 100 in (10, 1000, 10_000):
            latency = 1e3 * np.median(np.diff(timestamps[-100:]))
            peak_mb = get_peak_memory_mb(DEVICE)
            print(f"From frame {frame_number - 100}: {latency:.2f} ms, {peak_mb:,.0f} MB")


if __name__ == "__main__":
    parts = {
        "streaming": time_streaming,
        "compiled": time_compiled,
        "training": time_training,
        "flat": time_flat,
    }
    with tempfile.TemporaryDirectory() as os.environ["OSABENCH_CACHE"]:
        for name in sys.argv[1:] or parts:
            print(f"\n{name}")
            parts[name]()
