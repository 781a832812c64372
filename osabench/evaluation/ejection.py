"""A patient's ejection fraction, from whichever views they have."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from osabench.core.clip import Pixels
from osabench.core.protocol import EfMethod, Protocol
from osabench.evaluation.studies import Study
from osabench.metrics.ejection import View, ejection_fraction


@dataclass
class VentricleMasks:
    """Collects one patient's ED and ES masks, study by study."""

    protocol: Protocol
    views: list[View] = field(default_factory=list)
    view_names: set[str | None] = field(default_factory=set)

    def add_study(self, study: Study, masks: Mapping[Any, Pixels]) -> None:
        clip, label = study[0], self.protocol.data.ventricle
        if clip.ed in masks and clip.es in masks:
            ed, es = (np.equal(masks[index], label) for index in (clip.ed, clip.es))
            self.views.append(View(ed, es, clip.relative_spacing))
            self.view_names.add(clip.view)

    @property
    def method(self) -> EfMethod:
        """The protocol's method, as far as the views allow: biplane takes two different ones."""
        requested = self.protocol.ef
        if self.views[0].ed.ndim == 3:
            return "voxels"
        if len(self.views) == len(self.view_names - {None}) == 2:
            return requested
        accepts_one_view = requested != "biplane" and (requested != "camus" or len(self.views) == 1)
        return requested if accepts_one_view else "single-plane"

    def compute_ef(self) -> float | None:
        return ejection_fraction(self.views, self.method) if self.views else None
