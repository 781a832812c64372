"""OSA (Wang, Wu and Qin, CVPR 2026), and its ablations."""

from osabench import Ablation, Enhancer, Memory, Model, RecurrentModel, hookimpl
from osabench_osa.apfe import APFE
from osabench_osa.osu import OrthogonalizedState, OrthonormalStart

__all__ = ["APFE", "OrthogonalizedState", "OrthonormalStart"]


@hookimpl
def osabench_models() -> list[Model]:
    variants: list[tuple[str, type[Memory], str, str]] = [
        ("osa", OrthogonalizedState, "apfe", "OSA: the gated delta rule with OSU and APFE."),
        ("osa-no-apfe", OrthogonalizedState, "none", "OSA without APFE."),
        ("osa-no-osu", OrthonormalStart, "apfe", "OSA without OSU."),
        ("delta", OrthonormalStart, "none", "OSA with neither OSU nor APFE."),
    ]
    return [
        RecurrentModel(name, memory=memory, enhancer=enhancer, summary=summary)
        for name, memory, enhancer, summary in variants
    ]


@hookimpl
def osabench_ablations() -> list[Ablation]:
    rows = [
        ("APFE, without OSU", "osa-no-osu", "delta"),
        ("APFE, with OSU", "osa", "osa-no-apfe"),
        ("OSU, without APFE", "osa-no-apfe", "delta"),
        ("OSU, with APFE", "osa", "osa-no-osu"),
        ("both", "osa", "delta"),
    ]
    return [Ablation("Ablation of OSA", rows)]


@hookimpl
def osabench_enhancers() -> dict[str, type[Enhancer]]:
    return {"apfe": APFE}
