"""The command that compares the settings of options: tune."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from osabench.cli import options
from osabench.cli.output import print_output, redirect_prints
from osabench.utils.errors import InputError


def tune(
    models: options.Models,
    grid: Annotated[
        list[str], Option(metavar="OPTION=A,B", help="An option's values. Repeat for a product.")
    ],
    protocol: options.ProtocolName = "phantom",
    data: options.DataDirectory = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs per model and point.")] = 1,
    budget: options.Budget = None,
    max_vram: options.MaxVram = None,
    device: options.Devices = "auto",
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
    out: options.Out = Path("runs"),
    slurm: options.Slurm = None,
    as_json: options.Json = False,
) -> None:
    """Choose each model's options from one grid, on validation data."""
    from osabench import tuning
    from osabench.execution.slurm import parse_slurm_settings
    from osabench.report.renderers.terminal import print_tables

    with redirect_prints():
        result = tuning.tune(
            models,
            _parse_grid(grid),
            protocol,
            data=data,
            seeds=seeds,
            budget=budget,
            max_vram=max_vram,
            device=device,
            overrides=options.parse_overrides(assignments),
            plugins=plugin or (),
            out=out,
            slurm=parse_slurm_settings(slurm) if slurm else None,
        )
    print_output(as_json, result.rows, lambda: print_tables([result.create_table()]))
    sys.stdout.flush()
    print(f"\nReport: {result.comparison.report}", file=sys.stderr)
    raise Exit(int(None in result.best.values()))


def _parse_grid(assignments: list[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        values = [value.strip() for value in text.split(",")]
        if not all(values) or ":" in assignment:
            raise InputError(
                f"--grid takes OPTION=A,B, as in lr_scale=0.2,1,5, not {assignment!r}."
            )
        grid.setdefault(name.strip(), []).extend(values)
    return grid
