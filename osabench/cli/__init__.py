"""The `osabench` command. Each subcommand imports what it needs, so that `--help` is instant."""

import logging
import sys
from typing import Annotated

import typer

from osabench.cli import benchmark, cache, clinical, export, plugins, reports, tuning
from osabench.utils.errors import DivergenceError, InputError

app = typer.Typer(
    help="A fair benchmark for temporal memory models in cardiac video segmentation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    benchmark.run,
    tuning.tune,
    plugins.models,
    plugins.protocols,
    plugins.new,
    plugins.check,
    clinical.data,
    benchmark.evaluate,
    benchmark.score,
    benchmark.speed,
    clinical.predict,
    export.export,
    reports.report,
    reports.leaderboard,
    cache.cache,
):
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        from osabench.core.protocol import BENCHMARK_VERSION

        print(f"osabench {version('osabench')}, benchmark version {BENCHMARK_VERSION}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since progress bars replace it while they are shown.
        print(f"Warning: {record.getMessage()}", file=sys.stderr)


def main() -> None:
    logging.getLogger("osabench").handlers = [_WarningHandler()]
    try:
        app(prog_name="osabench")
    except (InputError, OSError, DivergenceError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, DivergenceError) else 2)
