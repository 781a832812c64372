"""Successive subspace learning (arXiv 2107.10718): segmentation with no gradient and no memory."""

from osabench import Model, hookimpl
from osabench_saab.model import SaabModel
from osabench_saab.settings import Settings


@hookimpl
def osabench_models() -> list[Model]:
    plain = Settings(units=None, passes=1, position=False, reweight=False, largest=False)
    return [
        SaabModel("saab", Settings(), "Saab features, XGBoost and a CRF, from coarse to fine."),
        SaabModel("saab-plain", plain, "The Saab paper's pipeline, without our additions."),
    ]
