"""A summary of a data set: its clips, its patients' true EF, and a contact sheet."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np

from osabench.core.clip import Clip, Split
from osabench.core.protocol import Protocol
from osabench.data.dataset import Dataset
from osabench.evaluation.ejection import VentricleMasks
from osabench.evaluation.studies import get_true_mask, group_patients
from osabench.report import plotting
from osabench.report.document import Column, Row, Table
from osabench.report.overlays import TRUTH_COLOR, draw_overlay
from osabench.utils.files import write_atomically
from osabench.utils.text import to_single_line

SHEET_COLUMNS = 6
MAX_SKIPPED_ROWS = 20


def summarize_dataset(dataset: Dataset, protocol: Protocol) -> dict[str, list[Row]]:
    clips, patients = [], []
    for split, split_clips in dataset.splits.items():
        for patient, studies in group_patients(split_clips):
            ventricle = VentricleMasks(protocol)
            for study in studies:
                ventricle.add_study(
                    study, {index: get_true_mask(study, index) for index in study[0].labelled}
                )
                clips += [_describe_clip(clip, split, protocol.data.ventricle) for clip in study]
            patients.append({"patient": patient, "ef": ventricle.compute_ef()})
    skipped = [{"id": case.id, "reason": case.reason} for case in dataset.skipped]
    warnings = [
        {"id": summary.id, "warning": warning}
        for split in dataset.entries
        for summary in dataset.list_summaries(split)
        for warning in summary.warnings
    ]
    return {"clips": clips, "patients": patients, "skipped": skipped, "warnings": warnings}


def create_summary_tables(summary: dict[str, list[Row]]) -> list[Table]:
    ef = {row["patient"]: row["ef"] for row in summary["patients"]}
    rows = []
    for split, group in groupby(summary["clips"], lambda clip: clip["split"]):
        clips = list(group)
        patients = {clip["patient"] for clip in clips}
        rows.append(
            {
                "Split": split,
                "Patients": len(patients),
                "Clips": len(clips),
                "Frames": _format_range(clip["frames"] for clip in clips),
                "Height": _format_range(clip["size"][0] for clip in clips),
                "Width": _format_range(clip["size"][1] for clip in clips),
                "Spacing (mm)": _format_range(
                    (mm for clip in clips for mm in clip["spacing"] or ()), ".2f"
                ),
                "Uncalibrated": sum(not clip["spacing"] for clip in clips) or None,
                "True EF (%)": _format_range(map(ef.get, patients), ".0f"),
            }
        )
    columns = [
        Column(name, f"{{{name}}}", text=name == "Split") for name in (rows[0] if rows else [])
    ]
    reasons = [Column("Case", "{id}", text=True), Column("Reason", "{reason}", text=True)]
    trainable = any(row["Split"] == "train" for row in rows)
    omitted_count = len(summary["skipped"]) - MAX_SKIPPED_ROWS
    notes = [f"And {omitted_count:,} more: --json lists all."] if omitted_count > 0 else []
    tables = [
        Table("Data", columns, rows, [] if trainable else ["There is no clip to train on."]),
        Table("Skipped", reasons, summary["skipped"][:MAX_SKIPPED_ROWS], notes),
    ]
    return [table for table in tables if table.rows]


def write_contact_sheet(dataset: Dataset, path: Path) -> None:
    """Draw two rows for each split: evenly spaced clips, at their first and last labelled frame."""
    splits = {split: clips for split, clips in dataset.splits.items() if clips}
    with plotting.apply_style():
        figure, grid = plotting.create_panels(2 * len(splits), SHEET_COLUMNS, 1.7, 1.5)
        for axes in grid.flat:
            axes.set_axis_off()
        for rows, (split, clips) in zip(np.split(grid, len(splits)), splits.items(), strict=True):
            clip_indices = np.unique((np.arange(SHEET_COLUMNS) + 0.5) * len(clips) // SHEET_COLUMNS)
            for pair, clip in zip(
                rows.T, (clips[int(clip_index)] for clip_index in clip_indices), strict=False
            ):
                ends = (
                    (clip.labelled[0], clip.labelled[-1]) if clip.ed is None else (clip.ed, clip.es)
                )
                for axes, index in zip(pair, ends, strict=True):
                    draw_overlay(
                        axes,
                        clip.frames[index],
                        {TRUTH_COLOR: clip.masks[index]},
                        clip.relative_spacing,
                    )
                    frame = clip.source_numbers[index]
                    axes.set_title(to_single_line(f"{split}: {clip.id[-22:]}, {frame}"), size=6)
        write_atomically(path, plotting.encode_figure(figure, "png"))


def _describe_clip(clip: Clip, split: Split, label: int) -> Row:
    row: Row = {"id": clip.id, "patient": clip.patient, "view": clip.view, "split": split}
    row |= {"frames": clip.source_length, "size": clip.source_shape, "spacing": clip.spacing}
    for phase, index in (("ed", clip.ed), ("es", clip.es)):
        row[phase] = None if index is None else clip.source_numbers[index]
        row[f"{phase}_area"] = None if index is None else int((clip.masks[index] == label).sum())
    return row


def _format_range(values: Iterable[float | None], format_spec: str = "") -> str | None:
    known = [value for value in values if value is not None]
    ends = (format(end, format_spec) for end in (min(known), max(known))) if known else ()
    return " to ".join(dict.fromkeys(ends)) or None
