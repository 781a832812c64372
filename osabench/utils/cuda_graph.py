"""Capturing a function as a CUDA graph, such that a failure leaves the device usable."""

from collections.abc import Callable
from contextlib import suppress

import torch

from osabench.utils.devices import forbid_synchronization

WARMUP_CALL_COUNT = 3


def capture_graph[T](function: Callable[[], T], device: torch.device) -> Callable[[], T]:
    """Return a function that replays the graph. Each replay overwrites the same output tensors."""
    with torch.cuda.device(device):
        # Another stream cannot reuse the cached blocks, so the reserved peak would double.
        torch.cuda.empty_cache()
        side_stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side_stream.wait_stream(torch.cuda.current_stream())
        try:
            # This also restores the current stream, which a failed capture may not.
            with torch.cuda.stream(side_stream):
                for _ in range(WARMUP_CALL_COUNT - 1):
                    function()
                # The usual obstacle is cheaper to detect outside a capture.
                with forbid_synchronization():
                    function()
                pool = torch.cuda.graph_pool_handle()
                try:
                    with torch.cuda.graph(graph, pool, side_stream):
                        output = function()
                except Exception:
                    _reset_capture_state(pool, device)
                    raise
        finally:
            torch.cuda.synchronize()

    # The graph reads tensors that only `function` may keep alive.
    def replay_graph(_function: object = function) -> T:
        graph.replay()
        return output

    return replay_graph


def _reset_capture_state(pool: tuple[int, int], device: torch.device) -> None:
    """A failed capture can leave torch's allocator and random generator in capture mode."""
    with suppress(Exception):
        torch._C._cuda_endAllocateToPool(device.index, pool)
    with suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.zeros(1, device=device)
