"""Test-time training: memories whose state is the weights of a small network."""

from osabench import Model, RecurrentModel, hookimpl
from osabench_ttt.lact import LaCT
from osabench_ttt.titans import Titans

__all__ = ["LaCT", "Titans"]


@hookimpl
def osabench_models() -> list[Model]:
    return [RecurrentModel("titans", memory=Titans), RecurrentModel("lact", memory=LaCT)]
