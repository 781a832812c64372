"""The commands that measure: run, evaluate, score and speed."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from osabench.cli import options
from osabench.cli.output import print_output, redirect_prints

if TYPE_CHECKING:
    from osabench.comparison import Comparison


def run(
    models: options.Models,
    protocol: options.ProtocolName = "phantom",
    data: options.DataDirectory = None,
    seeds: Annotated[
        int, Option(metavar="N", help="Runs per model. A verdict needs 2 or more.")
    ] = 1,
    split: options.SplitName = "test",
    budget: options.Budget = None,
    max_vram: options.MaxVram = None,
    device: options.Devices = "auto",
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
    out: options.Out = Path("runs"),
    slurm: options.Slurm = None,
    retime: Annotated[bool, Option("--retime", help="Time finished runs again.")] = False,
    save_masks: options.SaveMasks = False,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Log the losses and scores for TensorBoard.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Train, score and time models under one budget."""
    try:
        from osabench import api
        from osabench.execution.slurm import parse_slurm_settings

        with redirect_prints():
            comparison = api.run(
                models,
                protocol,
                data=data,
                seeds=seeds,
                split=split,
                budget=budget,
                max_vram=max_vram,
                device=device,
                overrides=options.parse_overrides(assignments),
                plugins=plugin or (),
                out=out,
                slurm=parse_slurm_settings(slurm) if slurm else None,
                retime=retime,
                save_masks=save_masks,
                tensorboard=tensorboard,
            )
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        raise Exit(130) from None
    _print_comparison(comparison, as_json)


def evaluate(
    run_dir: options.RunOrFile,
    protocol: Annotated[
        str | None, Option(metavar="NAME|FILE", help="By default, the run's.")
    ] = None,
    data: options.DataDirectory = None,
    split: options.SplitName = "test",
    device: options.Device = "auto",
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
    out: options.Out = Path("runs"),
    save_masks: options.SaveMasks = False,
    as_json: options.Json = False,
) -> None:
    """Score a trained run on another protocol or data set."""
    from osabench import api

    with redirect_prints():
        comparison = api.evaluate(
            run_dir,
            protocol,
            data=data,
            split=split,
            device=device,
            overrides=options.parse_overrides(assignments),
            plugins=plugin or (),
            out=out,
            save_masks=save_masks,
        )
    _print_comparison(comparison, as_json)


def score(
    mask_dir: Annotated[
        Path, Argument(metavar="MASK_DIR", help="From `predict`, or NIfTI named after the clips.")
    ],
    name: Annotated[str, Option("--name", metavar="NAME", help="The masks' label in the tables.")],
    protocol: options.ProtocolName = "phantom",
    data: options.DataDirectory = None,
    split: options.SplitName = "test",
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
    out: options.Out = Path("runs"),
    as_json: options.Json = False,
) -> None:
    """Score another tool's masks, as a result like any other."""
    from osabench import api

    with redirect_prints():
        comparison = api.score(
            mask_dir,
            name,
            protocol,
            data=data,
            split=split,
            overrides=options.parse_overrides(assignments),
            plugins=plugin or (),
            out=out,
        )
    _print_comparison(comparison, as_json)


def speed(
    models: options.Models,
    size: Annotated[int, Option(metavar="PIXELS", help="The side of a frame.")] = 256,
    compiled: Annotated[
        bool, Option("--compile", help="Stream through torch.compile, on a CPU.")
    ] = False,
    runtime: Annotated[
        str, Option(metavar="torch|onnx|onnx-int8", help="Or several, separated by commas.")
    ] = "torch",
    device: options.Device = "auto",
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Time untrained models."""
    from osabench import api
    from osabench.report.builder import build_tables
    from osabench.report.renderers.terminal import print_tables
    from osabench.results.sections import Section

    with redirect_prints():
        results = api.speed(
            models,
            size,
            compiled=compiled,
            runtime=runtime,
            device=device,
            overrides=options.parse_overrides(assignments),
            plugins=plugin or (),
        )
    values = [result.model_dump(mode="json") for result in results]
    print_output(as_json, values, lambda: print_tables(build_tables(Section(results))))
    raise Exit(int(any(result.status != "ok" for result in results)))


def _print_comparison(comparison: "Comparison", as_json: bool) -> None:
    values = [
        run.result.model_dump(mode="json") | {"run_dir": str(run.path)} for run in comparison.runs
    ]
    print_output(as_json, values, comparison.show)
    sys.stdout.flush()
    print(f"\nRuns: {comparison.runs[0].path.parent}\nReport: {comparison.report}", file=sys.stderr)
    print(f"Page: {comparison.page}", file=sys.stderr)
    raise Exit(int(any(result.status != "ok" for result in comparison.results)))
