"""The files of a run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

import yaml

from osabench.core.protocol import Protocol
from osabench.results.schema import Result
from osabench.utils.files import write_atomically
from osabench.utils.hashing import compute_digest
from osabench.utils.text import slugify


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.result = path / "result.json"
        self.weights = path / "weights.safetensors"
        self.training_record = path / "training.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.checkpoint_hardware = path / "checkpoint-hardware.json"
        self.log = path / "log.txt"

    @classmethod
    def from_result(cls, result: Result, output_directory: Path, *extra_keys: object) -> Self:
        """Name it by all that decides the scores, so that a change never overwrites a run."""
        key = compute_digest(
            result.provenance.training_digest,
            result.provenance.scoring_digest,
            result.protocol.digest,
            result.data and result.data.digest,
            result.split,
            result.provenance.benchmark_version,
            *extra_keys,
        )
        name = f"{slugify(result.model)}-seed{result.seed}-{key[:8]}"
        return cls(output_directory.resolve() / slugify(result.protocol.name) / name)

    def get_plugin_copy(self, name: str) -> Path:
        return self.path / "plugins" / Path(name).name

    def list_related_runs(self) -> list["RunDirectory"]:
        """Return this run, and then the others of its model and seed under the same --out."""
        prefix = self.path.name.rpartition("-")[0]
        others = sorted(set(self.path.parents[1].glob(f"*/{prefix}-*")) - {self.path})
        return [self, *map(RunDirectory, others)]

    def save_inputs(self, protocol: Protocol, plugins: Iterable[tuple[Path, str]]) -> None:
        """Store the protocol, and the text of each plugin file."""
        text = yaml.safe_dump(protocol.model_dump(mode="json"), sort_keys=False)
        write_atomically(self.path / "protocol.yaml", text)
        for file, source in plugins:
            write_atomically(self.get_plugin_copy(file.name), source)

    def save_files(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            write_atomically(self.path / name, content)
