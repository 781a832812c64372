"""The commands for real files: data and predict."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from osabench.cli import options
from osabench.cli.output import print_output, redirect_prints
from osabench.utils.errors import DivergenceError, InputError

MIN_FPS, MAX_FPS = 0.01, 10_000


def data(
    protocol: options.ProtocolName = "phantom",
    data: options.DataDirectory = None,
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
    out: options.Out = Path("runs"),
    as_json: options.Json = False,
) -> None:
    """Check a data set, summarise it, and draw a contact sheet."""
    from osabench.clinical import survey
    from osabench.config import load_protocol
    from osabench.data.dataset import open_dataset
    from osabench.registry import Registry
    from osabench.report.progress import show_progress
    from osabench.report.renderers.terminal import print_tables
    from osabench.utils.text import slugify

    settings = load_protocol(protocol, options.parse_overrides(assignments))
    with redirect_prints(), show_progress() as progress:
        registry = Registry(plugin or ())
        dataset = open_dataset(settings.data, data, ["train", "val", "test"], progress, registry)
    summary = survey.summarize_dataset(dataset, settings)
    print_output(as_json, summary, lambda: print_tables(survey.create_summary_tables(summary)))
    if summary["clips"]:
        sheet = out / slugify(settings.name) / f"contact-sheet-{dataset.digest[:8]}.png"
        survey.write_contact_sheet(dataset, sheet)
        print(f"\nContact sheet: {sheet}", file=sys.stderr)
    dataset.require_all_cases("test")
    dataset.require_structures("train", settings.data.structures)
    dataset.require_structures("test", settings.data.structures)


def predict(
    run_dir: options.RunOrFile,
    clips: Annotated[
        list[Path], Argument(metavar="CLIP...", help="Videos, NIfTI, DICOM or frame directories.")
    ],
    out: options.Out = Path("predictions"),
    spacing: Annotated[
        str | None, Option(metavar="0.3|0.3x0.4", help="Millimetres per pixel (row x column).")
    ] = None,
    fps: Annotated[float | None, Option(metavar="RATE", help="Frames per second.")] = None,
    device: options.Device = "auto",
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Masks, an overlay and EF per beat, for real clips. Not a medical device."""
    from osabench.clinical.prediction import get_input_name, predict_clip
    from osabench.clinical.predictor import open_predictor
    from osabench.media.spacing import parse_spacing
    from osabench.report.document import Column, Table
    from osabench.report.progress import show_progress
    from osabench.report.renderers.terminal import print_tables
    from osabench.runs.directory import RunDirectory

    if other_runs := [str(clip) for clip in clips if RunDirectory(clip).result.is_file()]:
        raise InputError(
            f"Name one run, and then the clips. Not {run_dir} and {', '.join(other_runs)}."
        )
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise InputError(f"--fps takes a rate from {MIN_FPS} to {MAX_FPS:,}, not {fps:g}.")
    sizes = None if spacing is None else parse_spacing(spacing)
    summaries: list[dict[str, Any]] = []
    with (
        redirect_prints(),
        show_progress() as progress,
        open_predictor(run_dir, plugin or (), device, progress) as predictor,
    ):
        for clip in clips:
            try:
                report = partial(progress, clip.name)
                summaries.append(predict_clip(predictor, clip, out, report, sizes, fps))
            except (InputError, OSError, DivergenceError) as error:
                print(f"Error: {error}", file=sys.stderr)
                summaries.append(
                    {"clip": clip.name, "input_name": get_input_name(clip), "error": str(error)}
                )
            progress(clip.name, None)

    written = (summary for summary in summaries if "out" in summary)
    rows = [summary | beat for summary in written for beat in summary["beats"] or [{}]]
    columns = [
        Column("Input", "{input_name}", text=True),
        Column("Output", "{out}", text=True),
        Column("Frames", "{frames}"),
        Column("ED → ES", "{ed} → {es}"),
        Column("EF (%)", "{ef:.1f}"),
        Column("EDV / ESV (mL)", "{edv_ml:.0f} / {esv_ml:.0f}"),
        Column("Note", "{note}", text=True),
    ]
    table = Table("Beats", columns, rows, ["Research software: not for clinical decisions."])
    print_output(as_json, summaries, lambda: print_tables([table] if rows else []))
    raise Exit(2 * any("error" in summary for summary in summaries))
