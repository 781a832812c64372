"""The fitted passes, applied to one frame at a time."""

import torch
from torch import Tensor

from osabench import Segmented, Segmenter, State
from osabench_saab.passes import Pass, paste_into_frame
from osabench_saab.refinement import apply_crf, keep_largest_component
from osabench_saab.settings import Settings


class SaabSegmenter(Segmenter):
    def __init__(self, passes: list[Pass], settings: Settings, size: int) -> None:
        super().__init__(size, torch.device("cpu"))
        self.passes, self.settings = passes, settings

    def advance(self, frames: Tensor, state: State | None) -> list[Segmented]:
        return [Segmented(self._predict_frame(frame), ()) for frame in frames]

    def parameter_count(self) -> int:
        return sum(fitted_pass.count_parameters() for fitted_pass in self.passes)

    def _predict_frame(self, frame: Tensor) -> Tensor:
        prior = None
        for fitted_pass in self.passes:
            view = fitted_pass.view_spec.create_view(frame, prior)
            probabilities = fitted_pass.predict_probabilities(view)
            if fitted_pass.view_spec.is_last and self.settings.crf:
                probabilities = apply_crf(probabilities, view.image[0])
            prior = paste_into_frame(probabilities, view.window, self.size)
        assert prior is not None
        return keep_largest_component(prior) if self.settings.largest else prior
