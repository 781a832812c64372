"""Linear recurrent memories, from the unconstrained baseline to least squares."""

from osabench import Model, RecurrentModel, hookimpl
from osabench_gdkvm import GatedDelta
from osabench_lrm.kda import KDA
from osabench_lrm.linear import GatedLinear, Linear
from osabench_lrm.mamba2 import Mamba2
from osabench_lrm.mesa import Mesa

__all__ = ["KDA", "GatedLinear", "Linear", "Mamba2", "Mesa"]


@hookimpl
def osabench_models() -> list[Model]:
    summary = "Gated DeltaNet: the gated delta rule from zeros."
    return [
        RecurrentModel("baseline", memory=Linear),
        RecurrentModel("livos", memory=GatedLinear),
        RecurrentModel("mamba2", memory=Mamba2),
        RecurrentModel("gated-deltanet", memory=GatedDelta, summary=summary),
        RecurrentModel("kda", memory=KDA),
        RecurrentModel("mesa", memory=Mesa),
    ]
