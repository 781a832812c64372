"""GDKVM (Wang, Sun, Guo, Wu and Qin, ICCV 2025): the gated delta rule, and KPFF."""

from osabench import Enhancer, Model, RecurrentModel, hookimpl
from osabench_gdkvm.delta import GatedDelta, Rule, delta_rule
from osabench_gdkvm.kpff import KPFF

__all__ = ["KPFF", "GatedDelta", "Rule", "delta_rule"]


@hookimpl
def osabench_models() -> list[Model]:
    summary = "GDKVM: the gated delta rule from zeros, with KPFF."
    return [RecurrentModel("gdkvm", memory=GatedDelta, enhancer="kpff", summary=summary)]


@hookimpl
def osabench_enhancers() -> dict[str, type[Enhancer]]:
    return {"kpff": KPFF}
