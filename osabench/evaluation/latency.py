"""Timing a segmenter through the calls that evaluation makes: grey frames in, masks out."""

import time
from collections.abc import Callable
from itertools import cycle

import numpy as np
import torch

from osabench.core.memory import count_state_bytes
from osabench.core.model import Segmenter
from osabench.results.schema import Hardware, MemoryUse, Speed
from osabench.utils.devices import (
    get_memory_kind,
    get_peak_memory_mb,
    get_peak_reserved_mb,
    synchronize,
)
from osabench.utils.hashing import create_rng

ROUND_COUNT = 9
STREAM_FRAME_COUNT = 12
WARMUP_FRAME_COUNT = 2
"""Not timed at the start of a round, where the processor's caches hold another model."""
CLIP_FRAME_COUNT = 32
CLIP_ROUND_INTERVAL = 3
MIN_ROUND_SECONDS = 0.03


def measure_speed(
    segmenter: Segmenter, hardware: Hardware, on_round_start: Callable[[float], None]
) -> tuple[Speed, MemoryUse]:
    """`on_round_start` receives the completed fraction, and lets other models run their round."""
    size, device = segmenter.size, segmenter.device
    clip = create_rng("timing").integers(0, 256, (CLIP_FRAME_COUNT, size, size), np.uint8)
    stream = segmenter.stream_frames(cycle(clip), chunk_size=1)

    def segment_next_frame() -> None:
        next(stream).compute_mask((size, size))

    _time_calls(segment_next_frame, STREAM_FRAME_COUNT, device)
    peak_mb, reserved_mb = get_peak_memory_mb(device), get_peak_reserved_mb(device)
    segmenter.segment(clip)
    stream_rounds, clip_rounds, step_seconds = [], [], []
    with torch.no_grad():
        memory_step = segmenter.create_memory_step()
    for round_index in range(ROUND_COUNT):
        on_round_start(round_index / ROUND_COUNT)
        seconds = _time_calls(segment_next_frame, WARMUP_FRAME_COUNT + STREAM_FRAME_COUNT, device)
        stream_rounds.append(seconds[WARMUP_FRAME_COUNT:])
        if round_index % CLIP_ROUND_INTERVAL == 0:
            seconds = _time_calls(lambda: segmenter.segment(clip), 1, device)
            clip_rounds.append(seconds / CLIP_FRAME_COUNT)
        if memory_step:
            with torch.no_grad():
                step_seconds += _time_calls(memory_step, STREAM_FRAME_COUNT, device).tolist()

    (stream_fps, stream_spread), (clip_fps, clip_spread) = map(
        _summarize_fps, (stream_rounds, clip_rounds)
    )
    p50, p99 = 1e3 * np.percentile(np.concatenate(stream_rounds), [50, 99])
    speed = Speed(
        stream_fps=stream_fps,
        stream_fps_spread=stream_spread,
        clip_fps=clip_fps,
        clip_fps_spread=clip_spread,
        latency_p50_ms=p50,
        latency_p99_ms=p99,
        memory_step_us=1e6 * np.median(step_seconds) if step_seconds else None,
        gflops=segmenter.count_frame_flops() / 1e9,
        parameters=segmenter.parameter_count(),
        hardware=hardware,
        mode=f"{size} px, {segmenter.precision}, {segmenter.execution}",
    )
    state_bytes = count_state_bytes(next(stream).state)
    return speed, MemoryUse(
        kind=get_memory_kind(device),
        infer_peak_mb=peak_mb,
        infer_reserved_mb=reserved_mb,
        state_bytes=state_bytes,
    )


def _summarize_fps(rounds: list[np.ndarray]) -> tuple[float, float]:
    """Return the median over the rounds, and half their interquartile range."""
    low, median, high = np.percentile([1 / np.median(seconds) for seconds in rounds], [25, 50, 75])
    return median, (high - low) / 2


def _time_calls(call: Callable[[], object], min_count: int, device: torch.device) -> np.ndarray:
    synchronize(device)
    timestamps = [time.perf_counter()]
    while len(timestamps) <= min_count or timestamps[-1] - timestamps[0] < MIN_ROUND_SECONDS:
        call()
        synchronize(device)
        timestamps.append(time.perf_counter())
    return np.diff(timestamps)
