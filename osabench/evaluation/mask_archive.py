"""masks.npz: every predicted mask that was scored."""

import io
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from osabench.core.clip import Pixels
from osabench.evaluation.requests import StreamRequest

MASKS_FILE = "masks.npz"


class MaskArchive:
    """Compresses each mask when it is added, since a split's masks need not fit in memory."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._archive = ZipFile(self._buffer, "w", ZIP_DEFLATED, compresslevel=1)
        self._keys: set[str] = set()

    def add_mask(self, request: StreamRequest, step: int, mask: Pixels) -> None:
        clip = request.study[0]
        number = clip.source_numbers[step] if request.kind == "clear" else step
        names = (quote(name, safe="") for name in (request.track, clip.stack or clip.id))
        # A listed track can also be a stress track, with the same stream.
        if (key := f"{'/'.join(names)}/{number}.npy") not in self._keys:
            self._keys.add(key)
            with self._archive.open(key, "w") as file:
                np.save(file, mask, allow_pickle=False)

    def encode(self) -> bytes:
        self._archive.close()
        return self._buffer.getvalue()
