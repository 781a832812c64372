"""One pass over a view: Saab features, channel selection, and a per-pixel XGBoost classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import xgboost
from torch import Tensor
from torch.nn.functional import interpolate

from osabench_saab.cascade import Unit, apply_cascade
from osabench_saab.views import View, ViewSpec, compute_context, create_grid, sample_points


def compute_features(
    units: Sequence[Unit], view: View, points: Tensor, *, position: bool
) -> np.ndarray:
    """Return [points, columns]: every unit's channels, followed by the context features."""
    responses = [sample_points(maps[0], points) for maps in apply_cascade(units, view.image[None])]
    return torch.cat(responses + compute_context(view, points, position=position), 1).numpy()


@dataclass(frozen=True)
class Pass:
    view_spec: ViewSpec
    units: list[Unit]
    columns: np.ndarray
    booster: xgboost.Booster
    position: bool

    def predict_probabilities(self, view: View) -> Tensor:
        """Return [classes, n, n]. All passes but the last predict at half resolution."""
        side = view.image.shape[-1] // (1 if self.view_spec.is_last else 2)
        features = compute_features(self.units, view, create_grid(side), position=self.position)
        predicted = self.booster.inplace_predict(features.take(self.columns, 1))
        return torch.from_numpy(predicted).T.unflatten(1, (side, side))

    def count_parameters(self) -> int:
        """Return the number of anchor weights plus the number of tree nodes."""
        node_count = sum(tree.count("\n") for tree in self.booster.get_dump())
        return sum(unit.anchors.numel() for unit in self.units) + node_count

    def to_tensors(self) -> dict[str, Tensor]:
        return {
            "side": torch.tensor(self.view_spec.side),
            "columns": torch.from_numpy(self.columns),
            "forest": torch.frombuffer(self.booster.save_raw("ubj"), dtype=torch.uint8),
            "biases": torch.stack([unit.bias for unit in self.units]),
        } | {f"anchors{index}": unit.anchors for index, unit in enumerate(self.units)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], *, is_last: bool, position: bool) -> Self:
        biases = tensors["biases"]
        units = [Unit(tensors[f"anchors{index}"], bias) for index, bias in enumerate(biases)]
        booster = xgboost.Booster(model_file=bytearray(tensors["forest"].numpy()))
        view_spec = ViewSpec(int(tensors["side"]), is_last)
        return cls(view_spec, units, tensors["columns"].numpy(), booster, position)


def paste_into_frame(probabilities: Tensor, window: tuple[slice, slice], size: int) -> Tensor:
    """Resize `probabilities` into `window` of a `size` x `size` map of background."""
    full_frame = torch.zeros(len(probabilities), size, size)
    full_frame[0] = 1
    region = full_frame[:, *window]
    region.copy_(interpolate(probabilities[None], region.shape[1:], mode="bilinear")[0])
    return full_frame
