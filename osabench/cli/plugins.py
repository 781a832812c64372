"""The commands for plugin authors: models, protocols, new and check."""

import shlex
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from osabench.cli import options
from osabench.cli.output import print_output, redirect_prints


def models(plugin: options.Plugins = None, as_json: options.Json = False) -> None:
    """List the installed models, with their options and sizes."""
    from osabench.registry import Registry
    from osabench.report.catalog import create_model_table
    from osabench.report.renderers.terminal import print_tables

    with redirect_prints():
        table = create_model_table(Registry(plugin or ()))
    print_output(as_json, table.rows, lambda: print_tables([table]))


def protocols(as_json: options.Json = False) -> None:
    """List the built-in protocols."""
    from osabench.report.catalog import create_protocol_table
    from osabench.report.renderers.terminal import print_tables

    table = create_protocol_table()
    print_output(as_json, table.rows, lambda: print_tables([table]))


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The model's name, such as my-memory.")],
    package: Annotated[
        bool, Option("--package", help="An installable package with a test.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write a working memory plugin, for you to edit."""
    from osabench.registry import Registry
    from osabench.runs.declarations import collect_declarations
    from osabench.scaffold import create_plugin

    with redirect_prints():
        registry = Registry()
        files = list(map(str, create_plugin(name, Path(), registry.list_names(), package=package)))
    controls = [n for n in registry.list_names() if collect_declarations(registry, n).is_control]
    models = ",".join([name, *controls])
    steps, command = [f"osabench check {files[0]}"], f"osabench run --plugin {files[0]}"
    if package:
        install = f"pip install -e ./{shlex.quote(Path(files[0]).parent.name)}"
        steps, command = [install, f"osabench check {name}"], "osabench run"
    steps += [f"{command} --models {models} --protocol recall", f"{command} --models {models}"]
    message = "\n  ".join([f"Wrote {', '.join(files)}. Edit it, then:", *steps])
    print_output(as_json, {"name": name, "files": files}, lambda: print(message))


def check(
    target: Annotated[str, Argument(metavar="MODEL|FILE.py", help="A model, or a plugin file.")],
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Test a memory against the contract."""
    from osabench.api import run_checks

    with redirect_prints():
        results = run_checks(target, plugin or ())

    def print_results() -> None:
        for model, errors in results.items():
            print(model if errors else f"{model} has no memory to check.")
            for name, error in errors.items():
                print(f"  {'FAIL' if error else 'ok':4}  {name}")
                if error:
                    print(textwrap.indent(textwrap.fill(error, 88), " " * 8))

    values = [
        {"model": model, "check": name, "ok": not error, "message": error}
        for model, errors in results.items()
        for name, error in errors.items()
    ]
    print_output(as_json, values, print_results)
    raise Exit(int(not all(value["ok"] for value in values)))
