"""Segmentation of one clip, streamed to its output files."""

import json
import logging
import os
import textwrap
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import PNG, png_encode

from osabench.clinical.findings import Findings
from osabench.clinical.output import StagingDirectory
from osabench.clinical.predictor import Predictor
from osabench.core.clip import Pixels
from osabench.media.formats import open_recording, remove_suffix
from osabench.media.nifti import open_nifti_writer
from osabench.media.recording import Recording
from osabench.media.video_writer import ColouredPixels, open_video_writer
from osabench.metrics.components import crop_to_foreground
from osabench.report import plotting
from osabench.utils.files import write_atomically
from osabench.utils.iterators import duplicate_iterator
from osabench.utils.prefetch import prefetch_items
from osabench.utils.text import format_csv, slugify

log = logging.getLogger(__name__)
OUTLINE_COLOURS = np.array(
    [(255, 159, 28), (0, 200, 150), (86, 180, 233), (204, 121, 167)], np.uint8
)
DEFAULT_FPS = 25
PREFETCHED_FRAME_COUNT = 8
"""A thread decodes and segments, while the caller measures and writes."""


def predict_clip(
    predictor: Predictor,
    clip: Path,
    output_root: Path,
    progress: Callable[[float], None],
    spacing: tuple[float, float] | None = None,
    fps: float | None = None,
) -> dict[str, Any]:
    """Create a directory in `output_root` and return its summary. A failure leaves no output.

    `spacing` and `fps` replace the file's.
    """
    (run, protocol, stream_masks), stored = predictor, open_recording(clip)
    recording = stored.calibrate(spacing, fps)
    by_disks = protocol.ef not in ("voxels", "area")
    findings = Findings(recording.spacing, recording.fps, by_disks, recording.pixel_aspect_ratio)
    row_size, column_size = recording.spacing or (1, recording.pixel_aspect_ratio)
    imaging_mask = recording.get_imaging_mask()
    summary: dict[str, Any] = {
        "clip": clip.name,
        "input_name": get_input_name(clip),
        "input_sha256": recording.compute_digest(),
        "run": run,
        "structures": protocol.data.structures,
        "overlay_blanked": imaging_mask is not None,
        "warnings": _list_warnings(stored, recording),
    }
    for warning in summary["warnings"]:
        log.warning("%s: %s", clip, warning)
    with StagingDirectory(output_root) as staging:
        directory = staging.path
        frames, model_frames = duplicate_iterator(recording.iter_frames())
        pairs = zip(frames, stream_masks(model_frames), strict=True)
        with (
            _open_mask_writer(directory, recording) as write_mask,
            open_video_writer(
                directory / "overlay.mp4", recording.fps or DEFAULT_FPS, column_size / row_size
            ) as write_overlay,
            closing(prefetch_items(pairs, PREFETCHED_FRAME_COUNT)) as segmented,
        ):
            for index, (frame, mask) in enumerate(segmented):
                seconds = recording.get_time(index)
                write_mask(mask)
                visible = frame if imaging_mask is None else frame * imaging_mask
                write_overlay(visible, seconds, find_outlines(mask, imaging_mask))
                findings.add_frame(frame, mask == protocol.data.ventricle, seconds)
                progress((index + 1) / max(recording.declared_frame_count, index + 2))
        rows = findings.get_rows()
        summary |= findings.summarize()
        write_atomically(directory / "area.csv", format_csv(rows))
        write_atomically(directory / "area.png", _plot_area_curve(rows, summary))
        write_atomically(directory / "summary.json", json.dumps(summary, indent=1) + "\n")
        name = slugify(remove_suffix(clip.resolve().name))
        return summary | {"out": str(staging.publish(name))}


def get_input_name(clip: Path) -> str:
    """Return the base name of `clip`, also for "." and "..". Symbolic links are not resolved."""
    return Path(os.path.normpath(clip.absolute())).name


def find_outlines(mask: Pixels, imaging_mask: np.ndarray | None = None) -> ColouredPixels | None:
    """Return the boundary pixels of each structure in `mask`, or None if it is empty."""
    if not mask.any():
        return None
    width = 1 + max(mask.shape) // 400
    cropped, (top, left) = crop_to_foreground(mask)
    padded, is_edge = np.pad(cropped, width), np.zeros(cropped.shape, bool)
    for row, column in [(0, width), (2 * width, width), (width, 0), (width, 2 * width)]:
        is_edge |= padded[row:, column:][: cropped.shape[0], : cropped.shape[1]] != cropped
    if imaging_mask is not None:
        # Outlines are blanked too, because they can trace burned-in text.
        is_edge &= imaging_mask[top:, left:][: cropped.shape[0], : cropped.shape[1]]
    rows, columns = np.divmod(np.flatnonzero(is_edge & (cropped > 0)), cropped.shape[1])
    colours = OUTLINE_COLOURS[(cropped[rows, columns] - 1) % len(OUTLINE_COLOURS)]
    return ColouredPixels(top + rows, left + columns, colours)


def _list_warnings(stored: Recording, calibrated: Recording) -> list[str]:
    warnings = list(filter(None, [calibrated.warnings.get("spacing")]))
    for name in ("spacing", "fps"):
        old, new = getattr(stored, name), getattr(calibrated, name)
        if old and not np.allclose(old, new, rtol=0.01):
            warnings.append(f"--{name} replaces the file's own value, {np.round(old, 4)}.")
    return warnings


@contextmanager
def _open_mask_writer(
    directory: Path, recording: Recording
) -> Iterator[Callable[[Pixels], object]]:
    if recording.format == "NIfTI":
        with open_nifti_writer(directory / "masks.nii.gz", like=recording.path) as write:
            yield write
    else:
        (directory / "masks").mkdir()
        paths = (directory / "masks" / f"{index:06d}.png" for index in count())
        # Masks are runs of one value, for which choosing a filter is nine tenths of the time.
        encode = partial(png_encode, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.NONE)
        yield lambda mask: next(paths).write_bytes(encode(mask))


def _plot_area_curve(rows: list[dict[str, Any]], summary: dict[str, Any]) -> bytes:
    x, x_label = ("seconds", "Seconds") if summary["fps"] else ("frame", "Frame")
    y, y_label = ("area_cm2", "Area (cm²)") if summary["spacing"] else ("area_px", "Area (pixels)")
    with plotting.apply_style():
        figure, [[axes]] = plotting.create_panels(1, 1, 5.5, 2.2)
        axes.plot([row[x] for row in rows], [row[y] for row in rows], color="grey")
        for phase, marker, colour in zip(("ED", "ES"), "^v", plotting.COLORS, strict=False):
            if points := [(row[x], row[y]) for row in rows if row["phase"] == phase]:
                axes.plot(*zip(*points, strict=True), marker, color=colour, label=phase)
        if summary["beats"]:
            figure.legend(loc="outside right upper")
        title = (
            summary["note"] or f"EF {summary['ef']:.1f} % ({summary['ef_method']}, mean of beats)"
        )
        axes.set(xlabel=x_label, ylabel=y_label, title=textwrap.fill(title, 60))
        return plotting.encode_figure(figure, "png")
