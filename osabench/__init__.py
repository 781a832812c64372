"""A fair benchmark for temporal memory models in cardiac video segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from osabench.api import check, create_memory, evaluate, export_model, load, run, score, speed
    from osabench.comparison import Comparison
    from osabench.core.case import Case, SkippedCase
    from osabench.core.clip import IGNORE_LABEL, Clip
    from osabench.core.delta_rule import apply_delta_rule
    from osabench.core.memory import Dims, Enhancer, Memory, State
    from osabench.core.model import Ablation, Model, Segmented, Segmenter, Trained, Training
    from osabench.core.options import Option, options_of
    from osabench.core.orthogonal import polar
    from osabench.core.protocol import DataSettings, Protocol
    from osabench.core.scoring import Metric, Stream
    from osabench.hooks import hookimpl
    from osabench.recurrent_model import RecurrentModel
    from osabench.runs.run import Run
    from osabench.training.augment import labelled_frames
    from osabench.tuning import tune
    from osabench.utils.errors import InputError

__all__ = [
    "IGNORE_LABEL",
    "Ablation",
    "Case",
    "Clip",
    "Comparison",
    "DataSettings",
    "Dims",
    "Enhancer",
    "InputError",
    "Memory",
    "Metric",
    "Model",
    "Option",
    "Protocol",
    "RecurrentModel",
    "Run",
    "Segmented",
    "Segmenter",
    "SkippedCase",
    "State",
    "Stream",
    "Trained",
    "Training",
    "apply_delta_rule",
    "check",
    "create_memory",
    "evaluate",
    "export_model",
    "hookimpl",
    "labelled_frames",
    "load",
    "options_of",
    "polar",
    "run",
    "score",
    "speed",
    "tune",
]

# Searched in this order, from the fastest to import to the slowest.
_CORE_MODULES = ["protocol", "clip", "case", "scoring", "options", "model", "memory", "orthogonal"]
_EXPORT_MODULES = ["utils.errors", *(f"core.{name}" for name in _CORE_MODULES), "core.delta_rule"]
_EXPORT_MODULES += ["hooks", "training.augment", "recurrent_model", "api", "tuning"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `osabench --help` does not wait for torch."""
    if name == "metrics":
        return import_module("osabench.metrics")
    if name in __all__:
        modules = (import_module(f"osabench.{module}") for module in _EXPORT_MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module 'osabench' has no attribute {name!r}")
