"""The command that takes a model out of Python: export."""

from pathlib import Path
from typing import Annotated

from typer import Option

from osabench.cli import options
from osabench.cli.output import print_output, redirect_prints


def export(
    run_dir: options.RunDir,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    data: options.DataDirectory = None,
    int8: Annotated[bool, Option("--int8", help="Quantise all but the recurrence.")] = False,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's streaming step for ONNX Runtime, and check it on validation data."""
    from osabench import api

    with redirect_prints():
        result = api.export_model(run_dir, out, data=data, int8=int8, plugins=plugin or ())
    values = result._asdict() | {"path": str(result.path), "state_path": str(result.state_path)}
    message = (
        f"Wrote {result.path} and {result.state_path}.\nDice on the streams of "
        f"{result.patient_count} validation patients: {result.dice:.2f}, against the run's "
        f"{result.original_dice:.2f}."
    )
    print_output(as_json, values, lambda: print(message))
