"""Reference models for recurrent memories: no memory, retrieval by attention, and a GRU."""

from osabench import Model, RecurrentModel, hookimpl
from osabench_controls.bank import Bank
from osabench_controls.convgru import ConvGRU
from osabench_controls.framewise import Framewise
from osabench_controls.previous_frame import PreviousFrame
from osabench_controls.sam2_bank import Sam2Bank


@hookimpl
def osabench_models() -> list[Model]:
    return [
        RecurrentModel("framewise", memory=Framewise, is_control=True),
        RecurrentModel("previous-frame", memory=PreviousFrame, is_control=True),
        RecurrentModel("bank", memory=Bank),
        RecurrentModel("sam2-bank", memory=Sam2Bank),
        RecurrentModel("convgru", memory=ConvGRU),
    ]
