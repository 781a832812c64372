"""An exported file in the place of a run, for `evaluate`."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from osabench.core.clip import Split
from osabench.core.model import Segmenter
from osabench.core.protocol import Protocol
from osabench.export.exported_file import ExportedFile
from osabench.export.segmenter import OnnxSegmenter
from osabench.results.schema import Result
from osabench.runs.identity import create_named_result
from osabench.runs.run import Run
from osabench.utils.errors import InputError


class ExportedRun(Run):
    """It needs none of the model's code, and runs on the CPU."""

    file: ExportedFile

    def __init__(self, file: ExportedFile, plugins: tuple[str | Path, ...]) -> None:
        super().__init__(file.path, file.metadata.result, plugins, "cpu")
        object.__setattr__(self, "file", file)

    @property
    def weights_path(self) -> Path:
        return self.path

    @property
    def fingerprints(self) -> dict[Split, list[str]] | None:
        return self.file.metadata.fingerprints

    def create_empty_result(self, protocol: Protocol) -> Result:
        model, source_digest = self.result.model, self.result.provenance.source_digest
        result = create_named_result(self.registry, model, source_digest, protocol)
        return result.replace_provenance(runtime=self.file.metadata.runtime)

    def load_segmenter(self, overrides: Mapping[str, Any]) -> Segmenter:
        if overrides:
            raise InputError(f"{self.path} has a fixed precision: omit --set {min(overrides)}.")
        metadata = self.file.metadata
        costs = metadata.parameter_count, metadata.flop_count
        return OnnxSegmenter(self.file.step, metadata.runtime, *costs)

    @cached_property
    def _selected_device(self) -> torch.device:
        return torch.device("cpu")
