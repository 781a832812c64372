"""Conversion of an image of any mode to a frame's grey levels or a mask's labels."""

from pathlib import Path

import numpy as np
from PIL import Image

from osabench.media.grey_levels import compute_luminance
from osabench.media.recording import create_lossy_mask_error
from osabench.utils.errors import InputError

MAX_LABEL_GREY_LEVEL = 31
"""A palette of greys up to this level is too dark to be meant for display: it stores labels."""


def convert_to_frame(image: Image.Image) -> np.ndarray:
    """Return one channel. Transparent pixels are black, unless all pixels are transparent."""
    if len(image.getbands()) == 1 and image.mode not in ("P", "1"):
        return np.asarray(image)
    rgba = np.asarray(image.convert("RGBA"))
    grey, alpha = compute_luminance(rgba), rgba[..., 3]
    return (grey * (alpha / 255)).round().astype(np.uint8) if alpha.any() else grey


def convert_to_mask(image: Image.Image, path: Path) -> np.ndarray:
    if image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression")):
        raise create_lossy_mask_error(path, "JPEG")
    # Pillow gives only the first frame of a GIF as palette indices.
    if image.mode == "P" and image.format != "GIF":
        return _read_palette_labels(image, path)
    if len(image.getbands()) == 1 and image.mode != "P":
        return np.asarray(image)
    rgb, alpha = np.split(np.asarray(image.convert("RGBA")), [3], axis=2)
    if np.ptp(alpha := alpha[..., 0]):
        visible = rgb[alpha > 0]
        is_uniform, is_grey = (visible == visible[0]).all(), np.ptp(visible[0]) == 0
        if is_uniform and not (is_grey and visible.any() and alpha.min() == 0):
            return _read_alpha_labels(alpha, path)
        rgb = rgb * (alpha[..., None] > 0)
    elif not alpha.any() and not np.ptp(rgb, axis=(0, 1)).any():
        return np.zeros_like(alpha)
    if np.ptp(rgb, axis=2).any():
        raise InputError(f"{path} is a colour image. Save masks as 0/1, 0/255 or class indices.")
    return rgb[..., 0]


def _read_alpha_labels(alpha: np.ndarray, path: Path) -> np.ndarray:
    """Read a mask that is painted in one colour on a transparent background."""
    if alpha[0, 0] or len(np.unique(alpha)) > 2:
        raise InputError(
            f"The mask in {path} is in its alpha channel, but is not of one opacity on a "
            "transparent background. Save masks as 0/1, 0/255 or class indices."
        )
    return np.where(alpha > 1, np.uint8(255), alpha)


def _read_palette_labels(image: Image.Image, path: Path) -> np.ndarray:
    """Return the palette indices, unless an optimiser has made a palette of a grey image."""
    indices, rgb = np.asarray(image), np.asarray(image.convert("RGBA"))[..., :3]
    grey, is_grey = rgb[..., 0], not np.ptp(rgb, axis=2).any()
    is_reordered = indices[0, 0] != 0 and not rgb[0, 0].any()
    if is_grey and len(np.unique(grey)) == len(np.unique(indices)):
        return grey if is_reordered or grey.max() <= MAX_LABEL_GREY_LEVEL else indices
    if is_reordered and not is_grey:
        raise InputError(
            f"The black background of {path} has the palette index {indices[0, 0]}, so its indices "
            "are not labels. Save masks as 0/1, 0/255 or class indices."
        )
    return indices
