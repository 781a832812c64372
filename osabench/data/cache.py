"""Decoded clips in the user's cache directory: one memory-mapped file each, named by its content.

Files appear atomically and never change, so any number of processes can share the directory.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from osabench.core.clip import Clip
from osabench.data.validation import ClipSummary
from osabench.utils.errors import InputError
from osabench.utils.files import write_atomically
from osabench.utils.hashing import compute_digest

KEY_PATTERN = "[0-9a-f]" * 16
"""Matches the names of cache entries. Nothing else in the directory is ever deleted."""
HEADER_LENGTH_BYTES = 8
ORIGINAL_FIELDS = {"id", "patient", "view", "ed", "es", "spacing", "quality", "stack", "thickness"}
ORIGINAL_FIELDS |= {"labelled", "source_numbers", "source_length"}
"""Any other field of Clip counts only if it is not at its default: adding one changes no digest."""


class CacheEntry(NamedTuple):
    path: Path
    digest: str
    summary: ClipSummary


def get_cache_directory() -> Path:
    return Path(os.environ.get("OSABENCH_CACHE") or user_cache_path("osabench")).resolve()


def create_private_directory(name: str) -> Path:
    """Create a directory in the cache that is accessible to its owner only."""
    directory = get_cache_directory() / name
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if directory.stat().st_mode & 0o077:
            directory.chmod(0o700)
    except OSError as error:
        raise InputError(
            f"Cannot make {directory} a private directory: {error.strerror}. "
            "Set OSABENCH_CACHE to a directory that you own."
        ) from error
    return directory


def digest_clip(clip: Clip) -> str:
    masks = np.stack(list(clip.masks.values()))
    return compute_digest(_get_metadata(clip), list(clip.masks), clip.frames, masks)


def _get_metadata(clip: Clip) -> dict[str, Any]:
    return {
        field.name: getattr(clip, field.name)
        for field in fields(clip)
        if field.name not in ("frames", "masks")
        and (field.name in ORIGINAL_FIELDS or getattr(clip, field.name) != field.default)
    }


def delete_clips() -> None:
    for path in (get_cache_directory() / "clips").glob(f"{KEY_PATTERN}-[0-9]*"):
        path.unlink(missing_ok=True)


def write_case(path: Path, clips: Sequence[tuple[Clip, ClipSummary]]) -> None:
    """Write a case's clips as path-0, path-1, ...: header length, header, frames and masks."""
    for clip_index, (clip, summary) in enumerate(clips):
        header = {
            "clip_count": len(clips),
            "metadata": _get_metadata(clip),
            "summary": summary,
            "mask_indices": list(clip.masks),
            "shapes": [clip.frames.shape, (len(clip.masks), *clip.source_shape)],
            "digest": digest_clip(clip),
        }
        encoded = json.dumps(header).encode()
        length = len(encoded).to_bytes(HEADER_LENGTH_BYTES)
        arrays = (np.ascontiguousarray(array).data for array in (clip.frames, *clip.masks.values()))
        write_atomically(Path(f"{path}-{clip_index}"), length, encoded, *arrays, durable=False)


def find_case(path: Path) -> list[CacheEntry]:
    """Return an entry for each clip of a case, or none if any is missing or corrupt."""
    entries: list[CacheEntry] = []
    while True:
        try:
            header, frames, masks = _map_file(file := Path(f"{path}-{len(entries)}"))
            if (
                compute_digest(header["metadata"], header["mask_indices"], frames, masks)
                != header["digest"]
            ):
                return []
            entries.append(CacheEntry(file, header["digest"], ClipSummary(*header["summary"])))
            if len(entries) == header["clip_count"]:
                return entries
        except (OSError, ValueError, KeyError):
            return []


def _read_clip(path: Path) -> Clip:
    try:
        header, frames, masks = _map_file(path)
    except FileNotFoundError as error:
        raise InputError("The cache was cleared during this command. Run it again.") from error
    metadata: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in header["metadata"].items()
    }
    masks_by_index = dict(zip(header["mask_indices"], masks, strict=True))
    return Clip(frames=frames, masks=masks_by_index, **metadata)


def _map_file(path: Path) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    start = HEADER_LENGTH_BYTES + int.from_bytes(content[:HEADER_LENGTH_BYTES].tobytes())
    header = json.loads(content[HEADER_LENGTH_BYTES:start].tobytes())
    frames_shape, masks_shape = header["shapes"]
    frames, masks = np.split(content[start:], [np.prod(frames_shape)])
    return header, frames.reshape(frames_shape), masks.reshape(masks_shape)


@dataclass(frozen=True)
class CachedClips(Sequence[Clip]):
    """Maps a clip only while it is in use, so memory does not grow with the data set."""

    paths: list[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        selection = self.paths[index]
        return CachedClips(selection) if isinstance(index, slice) else _read_clip(selection)
