"""Frames and masks on their way to the device, where a data set that fits is kept."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from osabench.core.clip import IGNORE_LABEL, Clip, Pixels, resize_image
from osabench.core.protocol import DataSettings
from osabench.training.sampler import Source
from osabench.utils.device_data import allocate_resident_data, move_to_device


def compute_coverage(mask: Pixels, data: DataSettings) -> Pixels:
    """Return the fraction of each pixel that a label covers, times 255: [labels, size, size].

    The labels are the structures, and then the ignore value if `data.labels` has one.
    """
    labels = [*range(1, data.classes), *[IGNORE_LABEL] * data.has_ignore_label]
    return np.stack([resize_image((mask == label) * np.uint8(255), data.size) for label in labels])


class ClipStore:
    """Keeps `clips` on the device if they fit, and copies any other source for each batch."""

    def __init__(self, clips: Sequence[Clip], data: DataSettings, device: torch.device) -> None:
        self.data, self.device = data, device
        self._first_rows: dict[str, int] = {}
        self._coverage_rows: dict[tuple[str, int], int] = {}
        if device.type == "cuda":
            self.upload_clips(clips)

    def upload_clips(self, clips: Sequence[Clip]) -> None:
        """Store all images in one table: each clip's frames, and then its masks' coverage."""
        data, row = self.data, 0
        self._label_count = data.classes - 1 + data.has_ignore_label
        row_count = sum(len(c.frames) + len(c.labelled) * self._label_count for c in clips)
        table = allocate_resident_data((row_count, data.size, data.size), torch.uint8, self.device)
        if table is None:
            return
        self._table = table
        for clip in clips:
            self._first_rows[clip.id] = row
            for offset, index in enumerate(clip.labelled):
                self._coverage_rows[clip.id, index] = (
                    row + len(clip.frames) + offset * self._label_count
                )
            coverage = (compute_coverage(clip.masks[index], data) for index in clip.labelled)
            images = torch.from_numpy(np.concatenate([clip.frames, *coverage]))
            table[row : (row := row + len(images))] = images

    def load_frames(self, sources: Sequence[Source]) -> Tensor:
        """Return uint8 [N, size, size]."""
        if all(clip.id in self._first_rows for clip, _ in sources):
            return self._gather_rows(np.array([self._first_rows[c.id] + i for c, i in sources]))
        return move_to_device(np.stack([clip.frames[i] for clip, i in sources]), self.device)

    def load_coverage(self, sources: Sequence[Source]) -> Tensor:
        """Return uint8 [N, labels, size, size]."""
        if all((clip.id, index) in self._coverage_rows for clip, index in sources):
            rows = np.array([self._coverage_rows[clip.id, index] for clip, index in sources])
            return self._gather_rows(rows[:, None] + np.arange(self._label_count))
        coverage = [compute_coverage(clip.masks[index], self.data) for clip, index in sources]
        return move_to_device(np.stack(coverage), self.device)

    def _gather_rows(self, rows: np.ndarray) -> Tensor:
        return self._table[move_to_device(rows, self.device)]
