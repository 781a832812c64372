"""Saab as a Model. XGBoost is imported on use, to keep it out of other models' start-up time."""

from dataclasses import replace

import torch
from torch import Tensor

from osabench import Model, Option, Protocol, Segmenter, Trained, Training, options_of
from osabench_saab.settings import Settings


class SaabModel(Model):
    uses_gpu = False

    def __init__(self, name: str, defaults: Settings, summary: str) -> None:
        super().__init__(name, summary=summary)
        self.defaults = defaults

    def options(self) -> dict[str, Option]:
        options = options_of(Settings).items()
        return {
            name: replace(option, default=getattr(self.defaults, name)) for name, option in options
        }

    def train(self, training: Training) -> Trained:
        from osabench_saab.fitting import PassFitter

        fitter = PassFitter(training, replace(self.defaults, **self.settings))
        passes = fitter.fit_passes()
        seconds = fitter.elapsed_seconds
        weights = {
            f"{index}.{name}": tensor
            for index, fitted_pass in enumerate(passes)
            for name, tensor in fitted_pass.to_tensors().items()
        }
        return Trained(weights, seconds)

    def load(
        self, weights: dict[str, Tensor], protocol: Protocol, device: torch.device
    ) -> Segmenter:
        from osabench_saab.passes import Pass
        from osabench_saab.segmenter import SaabSegmenter

        settings, passes = replace(self.defaults, **self.settings), []
        for index in range(settings.passes):
            prefix, is_last = f"{index}.", index + 1 == settings.passes
            tensors = {
                key.removeprefix(prefix): tensor
                for key, tensor in weights.items()
                if key.startswith(prefix)
            }
            passes.append(Pass.from_tensors(tensors, is_last=is_last, position=settings.position))
        return SaabSegmenter(passes, settings, protocol.data.size)
