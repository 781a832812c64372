"""The Segmenter of a trained network, optimised for inference."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from osabench.core.clip import Pixels, resize_image
from osabench.core.memory import State, map_state
from osabench.core.model import CHUNK_PIXELS, Segmented, Segmenter, count_flops
from osabench.core.protocol import Protocol
from osabench.inference.capture import StepFunction, capture_step
from osabench.inference.folding import fold_batch_norms
from osabench.inference.packing import can_pack, pack_network
from osabench.nn.features import FeatureLayout
from osabench.nn.network import Network, NetworkOutput
from osabench.nn.trunk import STRIDE
from osabench.utils.cuda_graph import capture_graph
from osabench.utils.device_data import move_to_device
from osabench.utils.devices import autocast, has_onednn, select_precision
from osabench.utils.errors import InputError, summarize_error

VERIFICATION_FRAME_COUNT = 6


class NetworkSegmenter(Segmenter):
    def __init__(self, network: Network, protocol: Protocol, device: torch.device) -> None:
        super().__init__(protocol.data.size, device)
        self.precision = select_precision(protocol.network.precision, device)
        self.grid = (self.size // STRIDE, self.size // STRIDE)
        self.tokens = self.grid[0] * self.grid[1]
        self._parameter_count = sum(parameter.numel() for parameter in network.parameters())
        if device.type == "cuda":
            self.batch_size = max(1, CHUNK_PIXELS["cuda"] // self.size**2)
        self.feature_layout = FeatureLayout(protocol)
        # Two frames, so that the memory and the enhancer also affect the output.
        example = torch.rand(2, 1, self.size, self.size, generator=torch.Generator().manual_seed(0))
        self.network = fold_batch_norms(network, example).requires_grad_(False).to(device)
        for layer in self.network.trunk.modules():
            if isinstance(layer, nn.Conv2d):
                # Autocast would otherwise convert the weights again for every frame.
                layer.to(getattr(torch, self.precision))

        self._example_frame = (255 * example[0]).byte().to(device)
        self._packed_network = self.network
        if has_onednn(self.precision, device) and can_pack(getattr(torch, self.precision)):
            run_example = partial(self._forward, frames=self._example_frame, state=None)
            self._packed_network = pack_network(self.network, run_example)
        self._step: StepFunction = partial(self._forward_frame, self._packed_network)
        if device.type == "cuda":
            self.capture()

    @torch.no_grad()
    def capture(self) -> None:
        """Stream through a CUDA graph, if one can be captured and it matches the eager step."""
        frames = [self._example_frame // (index + 1) for index in range(VERIFICATION_FRAME_COUNT)]
        if captured := capture_step(self._step, frames):
            self._step, self.execution = captured, "CUDA graph"

    def advance(self, frames: Tensor, state: State | None) -> list[Segmented]:
        if len(frames) == 1 and state is not None:
            return [self._step(frames, state)]
        return self._forward(self._packed_network, frames, state)

    def segment_streams(
        self, streams: Sequence[Sequence[Pixels]], scored_steps: Sequence[Collection[int]]
    ) -> Iterator[Sequence[Segmented]]:
        """On a GPU, segment one frame of every stream at a time."""
        if len(streams) == 1 or self.batch_size == 1:
            yield from super().segment_streams(streams, scored_steps)
            return
        state = None
        for frames in zip(*streams, strict=True):
            images = np.stack([resize_image(frame, self.size) for frame in frames])
            with torch.no_grad(), autocast(self.precision, self.device):
                output = self.network(move_to_device(images, self.device)[None] / 255, state)
            [state] = output.states
            yield split_outputs(output, range(len(streams)), len(streams))

    def _forward(
        self, network: Callable[..., NetworkOutput], frames: Tensor, state: State | None
    ) -> list[Segmented]:
        with autocast(self.precision, self.device):
            output = network(frames[:, None] / 255, state)
        return list(map(Segmented, output.logits, output.states))

    def _forward_frame(
        self, network: Callable[..., NetworkOutput], frame: Tensor, state: State
    ) -> Segmented:
        return self._forward(network, frame, state)[0]

    def encode_frames(self, frames: Pixels) -> np.ndarray:
        """Compute the rows of a feature cache."""
        with torch.no_grad(), autocast(self.precision, self.device):
            images = torch.from_numpy(frames).to(self.device) / 255
            return self.feature_layout.flatten_features(self._packed_network.encode_frames(images))

    def compile(self) -> None:
        if self.device.type != "cpu":
            raise InputError("Compilation requires a CPU device. On CUDA, streaming uses a graph.")
        step = partial(self._forward_frame, _compile_function(self.network))
        _run_compiler(
            lambda: step(self._example_frame, self._step(self._example_frame, None).state)
        )
        self._step, self.execution = step, "compiled"

    def count_frame_flops(self) -> int:
        return count_flops(lambda: self._forward(self.network, self._example_frame, None))

    def parameter_count(self) -> int:
        return self._parameter_count

    def matrix(self, state: State) -> Tensor | None:
        matrix = self.network.memory.matrix(state)
        return None if matrix is None else matrix.flatten(0, -3)

    def create_memory_step(self) -> Callable[[], object] | None:
        """The step runs in the mode that streaming uses. Return None if it cannot."""
        memory = self.network.memory
        key, value, context = (
            torch.randn(1, self.tokens, channels, device=self.device)
            for channels in (memory.dims.key, memory.dims.value, memory.dims.context)
        )
        key = normalize(key, dim=-1)
        state = memory.write(memory.initial_state(1, self.grid, self.device), key, value, context)

        def read_and_write(state: State, key: Tensor, value: Tensor, context: Tensor) -> object:
            return memory.read(state, key, context), memory.write(state, key, value, context)

        arguments = state, key, value, context
        if self.execution == "compiled":
            _run_compiler(step := partial(_compile_function(read_and_write), *arguments))
            return step
        step = partial(read_and_write, *arguments)
        if self.execution == "eager":
            return step
        with suppress(RuntimeError):
            return capture_graph(step, self.device)
        return None


def _compile_function[T](function: Callable[..., T]) -> Callable[..., T]:
    # The weights are constant during inference, so they need no guards.
    options: Any = {"guard_filter_fn": torch.compiler.skip_guard_on_all_nn_modules_unsafe}
    return torch.compile(function, dynamic=False, options=options)


def _run_compiler(first_call: Callable[[], object]) -> None:
    from torch._dynamo.exc import TorchDynamoException
    from torch._inductor import config

    try:
        with torch.no_grad(), config.patch(freezing=True):
            first_call()
    except TorchDynamoException as error:
        reason = summarize_error(error)
        raise InputError(f"torch.compile failed. It needs a C++ compiler. {reason}") from error


def split_outputs(output: NetworkOutput, decoded: Sequence[int], count: int) -> list[Segmented]:
    """Split one step of `count` streams, of which those in `decoded` have logits."""
    [state], scores = output.states, dict(zip(decoded, output.logits, strict=True))
    return [
        Segmented(
            scores.get(i, output.logits[:0]), map_state(partial(_select_stream, i, count), state)
        )
        for i in range(count)
    ]


def _select_stream(index: int, batch_size: int, tensor: Tensor) -> Tensor:
    return tensor[index : index + 1] if tensor.shape[:1] == (batch_size,) else tensor
