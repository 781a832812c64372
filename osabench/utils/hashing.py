"""Digests of content, and independent random generators that are seeded by them."""

import hashlib
import json
from pathlib import Path

import numpy as np


def compute_digest(*parts: object) -> str:
    """Return 16 hex digits that identify a sequence of arrays and JSON values."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            sha.update(f"{part.dtype}{part.shape}".encode())
            sha.update(np.ascontiguousarray(part).data)
        else:
            sha.update(json.dumps(part, sort_keys=True).encode() + b"\n")
    return sha.hexdigest()[:16]


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def derive_seed(*key: str | int) -> int:
    """Return the seed of the generator that `key` names, such as ("loss", seed, step)."""
    return int(compute_digest(*key), 16) >> 1


def create_rng(*key: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*key))
