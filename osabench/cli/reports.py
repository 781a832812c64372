"""The commands that tabulate stored results: report and leaderboard."""

import json
import shlex
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from osabench.cli import options
from osabench.cli.output import print_output
from osabench.utils.errors import InputError, create_name_error

if TYPE_CHECKING:
    from osabench.results.schema import Result

TEXT_FORMATS = ("markdown", "latex", "csv")
FORMATS_BY_SUFFIX = {".html": "html", ".md": "markdown", ".tex": "latex", ".csv": "csv"}


def report(
    result_dirs: Annotated[list[Path], Argument(metavar="DIR...", help="Directories of results.")],
    format: Annotated[
        str | None,
        Option(metavar="html|markdown|latex|csv", help="By default, that of --out, or html."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="By default, DIR/report.html, or standard output for text."),
    ] = None,
    tables: Annotated[str, Option(metavar="A,B", help="LaTeX: such as score,speed.")] = "",
    models: Annotated[str, Option(metavar="A,B", help="LaTeX: the rows, in order.")] = "",
    columns: Annotated[str, Option(metavar="A,B", help="LaTeX: such as score,hd95.")] = "",
    names: Annotated[
        list[str] | None,
        Option("--name", metavar="MODEL=NAME", help="LaTeX: a display name. Repeatable."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the pairwise verdicts.")] = False,
) -> None:
    """Report on stored results, without running any model."""
    format = format or FORMATS_BY_SUFFIX.get(out.suffix.lower() if out else ".html", "")
    if out and out.suffix in (".json", ".safetensors", ".npz"):
        raise InputError(f"--out {out} could overwrite a run's file. Use .html, .md, .tex or .csv.")
    if not format:
        raise InputError(
            f"--out {out} must end in {', '.join(FORMATS_BY_SUFFIX)}. Or add --format."
        )
    if format not in FORMATS_BY_SUFFIX.values():
        raise create_name_error("format", format, FORMATS_BY_SUFFIX.values())
    if format != "latex" and (tables or models or columns or names):
        raise InputError("--tables, --models, --columns and --name need --format latex.")
    from osabench.report import paper
    from osabench.report.builder import build_document, prepare_for_publication
    from osabench.report.renderers import RENDERERS
    from osabench.report.verdicts import list_verdicts
    from osabench.results.sections import group_into_sections
    from osabench.results.storage import find_results
    from osabench.utils.files import write_atomically

    results = list(map(prepare_for_publication, find_results(result_dirs)))
    sections = group_into_sections(results)
    if as_json and not out:
        message = ""
    elif format == "html":
        message = f"Wrote {_write_page(results, result_dirs, out)}\n"
    else:
        selection = paper.Selection(
            options.parse_list(tables),
            options.parse_list(models),
            options.parse_list(columns),
            paper.parse_display_names(names or [], sections),
        )
        is_latex = format == "latex"
        document = paper.build_paper(sections, selection) if is_latex else build_document(results)
        message = RENDERERS[format](document)
        if out:
            write_atomically(out, message, public=True)
            message = f"Wrote {out}\n"
        if out and is_latex:
            directory = out.with_name(f"{out.stem}-figures")
            paper.write_paper_figures(sections, selection, directory)
            message += f"Wrote {directory}\n" * directory.exists()
    print(json.dumps({"verdicts": list_verdicts(sections)}) + "\n" if as_json else message, end="")


def _write_page(results: list["Result"], paths: list[Path], out: Path | None) -> Path:
    from osabench.report.page import PAGE_FILE, write_page
    from osabench.results.streams import STREAMS_FILE

    directories = (path if path.is_dir() else path.parent for path in paths)
    files = {path: sorted(path.glob(f"**/{STREAMS_FILE}")) for path in directories}
    # By default, images stay in a directory that has images already.
    directory = max(files, key=lambda path: bool(files[path]))
    return write_page(results, chain(*files.values()), out or directory / PAGE_FILE)


def leaderboard(
    result_dirs: Annotated[
        list[Path] | None, Argument(metavar="[RESULT_DIR]...", help="Results to add.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; fail if it is stale.")] = False,
    format: Annotated[
        str,
        Option(
            metavar="latex|csv", help="Write nothing; print the tables, of RESULT_DIR if given."
        ),
    ] = "markdown",
    out: Annotated[Path, Option(metavar="DIR", help="The leaderboard's directory.")] = Path(
        "leaderboard"
    ),
    as_json: options.Json = False,
) -> None:
    """Add new test results, and regenerate the leaderboard."""
    if format not in TEXT_FORMATS:
        raise create_name_error("format", format, TEXT_FORMATS)
    if check and (result_dirs or format != "markdown"):
        raise InputError(
            "--check validates the existing leaderboard: give no RESULT_DIR or --format."
        )
    from osabench.report.builder import build_document, prepare_for_publication
    from osabench.report.leaderboard import Leaderboard
    from osabench.report.paper import Selection, build_paper
    from osabench.report.renderers import RENDERERS
    from osabench.results.sections import group_into_sections
    from osabench.results.storage import find_results

    board, new_results = Leaderboard(out), find_results(result_dirs or [])
    if not new_results and not out.is_dir():
        raise InputError(f"There is no directory {out}. To start one: osabench leaderboard runs/")
    if format != "markdown":
        results = map(prepare_for_publication, new_results or board.load_results().values())
        text = RENDERERS[format](
            build_paper(group_into_sections(results), Selection())
            if format == "latex"
            else build_document(results)
        )
        print_output(as_json, text, lambda: print(text, end=""))
    elif check:
        stale = [str(path) for path in board.list_stale_files()]
        remedy = f"osabench leaderboard --out {shlex.quote(str(out))}"
        message = f"Stale: {', '.join(stale)}. Run `{remedy}`." if stale else "Up to date."
        print_output(as_json, {"stale": stale}, lambda: print(message))
        raise Exit(int(bool(stale)))
    else:
        added = Counter(result.protocol.name for result in board.add_results(new_results))
        counts = ", ".join(f"{count} of {name}" for name, count in sorted(added.items()))
        message = f"Wrote {board.page}. Results added: {counts or 'none'}."
        print_output(
            as_json, {"page": str(board.page), "taken": added.total()}, lambda: print(message)
        )
