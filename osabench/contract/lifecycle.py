"""The last check: a tiny network goes through the code that trains, stores and streams a run."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from osabench.contract.probe import DEFAULT_GRID, Probe
from osabench.core.protocol import DataSettings, Protocol
from osabench.inference.segmenter import NetworkSegmenter
from osabench.nn.network import Network
from osabench.nn.trunk import STRIDE, Trunk
from osabench.training.optimizer import create_optimizer
from osabench.utils.weights import load_tensors, save_tensors

SIZE = STRIDE * DEFAULT_GRID[0]


class _PoolingBackbone(nn.Module):
    def forward(self, images: Tensor) -> list[Tensor]:
        return [avg_pool2d(images, stride) for stride in (4, 8, STRIDE)]


def check_lifecycle(probe: Probe) -> None:
    protocol = Protocol(data=DataSettings(reader="none", size=SIZE))

    def create_network(parts: Probe) -> Network:
        trunk = Trunk(_PoolingBackbone(), [1, 1, 1], probe.dims, protocol)
        return Network(trunk, parts.enhancer, parts.memory)

    network = create_network(probe).train()
    optimizer = create_optimizer(network, protocol.train, 1)
    scaler = torch.GradScaler("cpu", enabled=False)
    # A second step finds whatever a module kept of the first one's graph.
    for _ in range(2):
        with torch.enable_grad():
            output = network(torch.rand(2, 2, SIZE, SIZE))
            memory_loss = 0 if output.memory_loss is None else output.memory_loss
            optimizer.minimize_loss(output.logits.mean() + memory_loss, scaler, 1)

    loaded = create_network(probe.create_reloaded_copy())
    with TemporaryDirectory() as directory:
        save_tensors(path := Path(directory, "weights"), network.state_dict())
        loaded.load_state_dict(load_tensors(path))
    segmenter = NetworkSegmenter(loaded, protocol, torch.device("cpu"))
    for frame in segmenter.stream_frames(np.zeros((2, SIZE, SIZE), np.uint8), chunk_size=1):
        frame.compute_mask((SIZE, SIZE))
