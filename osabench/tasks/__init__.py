"""What a run trains and scores."""

from osabench.core.protocol import Protocol
from osabench.tasks.base import Task
from osabench.tasks.recall import RecallTask
from osabench.tasks.segmentation import SegmentationTask

PRELOADED_MODULES = ["osabench.nn.backbone", "osabench.evaluation.aggregation", "torch._dynamo"]
"""Slow imports that most workers need, and that the commands themselves defer."""


def select_task(protocol: Protocol) -> Task:
    return RecallTask() if protocol.task == "recall" else SegmentationTask()
