"""The layout of cached features: a frame's context and projected skips as one float16 row."""

import numpy as np
import torch
from torch import Tensor

from osabench.core.protocol import Protocol
from osabench.nn.trunk import DECODER_CHANNELS, FeaturePyramid
from osabench.utils.device_data import move_to_device


class FeatureLayout:
    def __init__(self, protocol: Protocol) -> None:
        channels = {4: DECODER_CHANNELS[4], 8: DECODER_CHANNELS[8], 16: protocol.network.context}
        size = protocol.data.size
        self._shapes = [
            (size // stride, size // stride, count) for stride, count in channels.items()
        ]
        self._offsets = np.cumsum([0, *map(np.prod, self._shapes)]).tolist()
        self.feature_count: int = self._offsets[-1]

    def flatten_features(self, features: FeaturePyramid) -> np.ndarray:
        maps = [feature_map.permute(0, 2, 3, 1).flatten(1).half() for feature_map in features]
        return torch.cat(maps, 1).cpu().numpy()

    def gather_features(
        self,
        table: np.ndarray | Tensor,
        rows: np.ndarray,
        output_indices: np.ndarray,
        device: torch.device,
    ) -> FeaturePyramid:
        """Read the context of `rows`, and the skips of those that are decoded."""

        def gather_map(level: int, selected_rows: np.ndarray) -> Tensor:
            columns = table[:, self._offsets[level] : self._offsets[level + 1]]
            if isinstance(columns, Tensor):
                maps = columns[move_to_device(selected_rows, device)]
            else:
                maps = move_to_device(columns[selected_rows], device)
            return maps.float().unflatten(1, self._shapes[level]).permute(0, 3, 1, 2)

        decoded_rows = rows[output_indices]
        return FeaturePyramid(
            gather_map(0, decoded_rows), gather_map(1, decoded_rows), gather_map(2, rows)
        )
