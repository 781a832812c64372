"""A timm image model, truncated after stride 16."""

from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import nn

from osabench.core.protocol import NetworkSettings
from osabench.utils.errors import InputError, create_name_error, summarize_error

STRIDES = (4, 8, 16)


def create_backbone(
    settings: NetworkSettings, size: int, *, pretrained: bool
) -> tuple[nn.Module, list[int]]:
    """Return a single-channel backbone, and its channel counts at strides 4, 8 and 16."""
    name = settings.backbone
    if not timm.is_model(name):
        raise create_name_error("network.backbone", name, timm.list_models())
    options = _select_options(name, size)
    try:
        backbone = timm.create_model(name, pretrained, **options)
    except Exception as error:
        if not pretrained:
            raise _create_size_error(name, size, summarize_error(error)) from error
        raise InputError(
            f"Could not load the pretrained weights of {name}: {summarize_error(error)}\n"
            "Check the connection to huggingface.co, or train from random weights with "
            "--set network.pretrained=false."
        ) from error
    _validate_feature_maps(backbone, name, size)
    return backbone, backbone.feature_info.channels()  # type: ignore[operator, union-attr]


def _select_options(name: str, size: int) -> dict[str, Any]:
    try:
        meta_model = timm.create_model(name, features_only=True, device="meta")
        strides = meta_model.feature_info.reduction()  # type: ignore[operator, union-attr]
        indices = [strides.index(stride) for stride in STRIDES]
    except (AssertionError, RuntimeError, ValueError, TypeError) as error:
        raise InputError(
            f"network.backbone: {name} has no feature maps at strides 4, 8 and 16 ({error})."
        ) from error
    config = getattr(meta_model, "pretrained_cfg", {})
    options = {"in_chans": 1, "features_only": True, "out_indices": indices}
    if config.get("fixed_input_size"):
        options["img_size"] = size
    if path := _find_cached_weights(config):
        options["pretrained_cfg_overlay"] = {"file": path, "custom_load": False}
    return options


def _find_cached_weights(config: dict[str, Any]) -> str | None:
    """Even for cached weights timm asks the hub, which stalls or fails without a network."""
    if not config.get("hf_hub_id") or config.get("hf_hub_filename"):
        return None
    path = try_to_load_from_cache(config["hf_hub_id"], "model.safetensors")
    return path if isinstance(path, str) else None


def _validate_feature_maps(backbone: nn.Module, name: str, size: int) -> None:
    """Windowed attention accepts only some sizes, and unpadded convolutions shrink the maps."""
    try:
        with torch.no_grad():
            feature_maps = backbone.eval()(torch.zeros(1, 1, size, size))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise _create_size_error(name, size, summarize_error(error)) from error
    backbone.train()
    # Axis 2 is spatial in both NCHW and NHWC.
    if (side := feature_maps[-1].shape[2]) != (expected := size // STRIDES[-1]):
        raise _create_size_error(name, size, f"its last map has side {side}, not {expected}")


def _create_size_error(name: str, size: int, reason: str) -> InputError:
    return InputError(
        f"network.backbone: {name} does not accept data.size={size} ({reason}). "
        "Try a multiple of 32, the size of its pretraining, or another backbone."
    )
