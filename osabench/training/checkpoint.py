"""Checkpoints, from which interrupted training resumes with bit-identical results."""

import json
import logging
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from osabench.utils.checkpoint_request import confirm_checkpoint
from osabench.utils.errors import InputError
from osabench.utils.weights import load_tensors, save_tensors

log = logging.getLogger(__name__)


@dataclass
class TrainingProgress:
    seconds: float = 0
    data_digest: str = ""
    losses: list[float] = field(default_factory=list)
    validation_losses: list[tuple[int, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    network: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler

    def save(self, progress: TrainingProgress) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        metadata = json.dumps({"progress": asdict(progress), "scaler": self.scaler.state_dict()})
        tensors["notes/json"] = torch.frombuffer(bytearray(metadata.encode()), dtype=torch.uint8)
        save_tensors(self.path, tensors)
        confirm_checkpoint()

    def restore(self) -> TrainingProgress:
        if not self.path.exists():
            return TrainingProgress()
        try:
            tensors = load_tensors(self.path)
        except InputError as error:
            log.warning("%s Training restarts from the first step.", error)
            return TrainingProgress()
        tensors_by_prefix: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            prefix, _, name = key.partition("/")
            tensors_by_prefix[prefix][name] = tensor
        metadata = json.loads(tensors_by_prefix.pop("notes")["json"].numpy().tobytes())
        self.network.load_state_dict(tensors_by_prefix.pop("network"))
        # Fused AdamW requires each moment to have the memory format of its parameter.
        parameters = [param for group in self.optimizer.param_groups for param in group["params"]]
        states = {
            int(index): {
                name: value
                if name == "step"
                else torch.empty_like(parameters[int(index)]).copy_(value)
                for name, value in saved_state.items()
            }
            for index, saved_state in tensors_by_prefix.items()
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})
        self.scaler.load_state_dict(metadata["scaler"])
        return TrainingProgress(**metadata["progress"])
