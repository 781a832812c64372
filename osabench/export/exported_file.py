"""An exported model on disk: FILE.onnx, with its metadata, and the initial state beside it."""

import io
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from osabench.core.clip import Pixels, Split
from osabench.core.protocol import Protocol
from osabench.export.runtime import Arrays, OnnxStep, compute_mask
from osabench.results.schema import Result
from osabench.utils.errors import InputError, summarize_error
from osabench.utils.hashing import compute_digest
from osabench.utils.iterators import duplicate_iterator

METADATA_KEY = "osabench"
type Runtime = Literal["onnx", "onnx-int8"]


class Metadata(BaseModel, frozen=True):
    """What `predict` and `evaluate` need of the run. It has no image, path or patient id."""

    runtime: Runtime
    protocol: Protocol
    result: Result
    """Without its measurements."""
    fingerprints: dict[Split, list[str]] | None
    parameter_count: int
    flop_count: int
    state_digest: str


def get_state_path(path: Path) -> Path:
    return path.with_suffix(".state.npz")


def digest_state(state: Arrays) -> str:
    return compute_digest(list(state), *state.values())


def encode_state(state: Arrays) -> bytes:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **state)
    return buffer.getvalue()


class ExportedFile:
    def __init__(self, path: Path) -> None:
        self.path, state_path = path, get_state_path(path)
        try:
            graph = path.read_bytes()
            with np.load(state_path) as arrays:
                state = dict(arrays)
            self.step = OnnxStep(graph, state)
        except FileNotFoundError as error:
            raise InputError(f"{error.filename} is missing.") from error
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{path} or {state_path.name} is corrupt: {summarize_error(error)}"
            ) from error
        if self.metadata.state_digest != digest_state(state):
            raise InputError(f"{state_path} was not exported with {path.name}.")

    @cached_property
    def metadata(self) -> Metadata:
        entries = self.step.session.get_modelmeta().custom_metadata_map
        try:
            return Metadata.model_validate_json(entries[METADATA_KEY])
        except (KeyError, ValidationError) as error:
            raise InputError(f"{self.path} was not written by `osabench export`.") from error

    def stream_masks(self, frames: Iterable[Pixels]) -> Iterator[Pixels]:
        frames, inputs = duplicate_iterator(frames)
        for frame, (_, scores) in zip(frames, self.step.run_stream(inputs), strict=True):
            yield compute_mask(scores, frame.shape)


def is_exported_file(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def open_exported_file(path: Path, device: str) -> ExportedFile:
    if device not in ("auto", "cpu"):
        raise InputError(f"An exported file runs on the CPU, not on {device}: omit --device.")
    return ExportedFile(path)
