"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Models = Annotated[str, Option(metavar="A,B", help="Models, with options as in NAME:option=value.")]
ProtocolName = Annotated[str, Option(metavar="NAME|FILE", help="See `osabench protocols`.")]
DataDirectory = Annotated[Path | None, Option(metavar="DIR", help="The data set, as downloaded.")]
SplitName = Annotated[str, Option(metavar="val|test", help="What to score. val never opens test.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Devices = Annotated[str, Option(metavar="NAME", help="auto, cpu, or cuda:0,cuda:1.")]
Budget = Annotated[str | None, Option(metavar="500|10m", help="Steps, or training time.")]
MaxVram = Annotated[str | None, Option(metavar="8GB", help="VRAM, or RAM on a CPU.")]
Slurm = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Submit to Slurm, as in partition=gpu. Repeatable."),
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the protocol. Repeatable.")
]
Plugins = Annotated[list[Path] | None, Option(metavar="FILE.py", help="A plugin file. Repeatable.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where to write.")]
RunDir = Annotated[Path, Argument(metavar="RUN_DIR", help="The directory of a trained run.")]
RunOrFile = Annotated[
    Path, Argument(metavar="RUN_DIR", help="The directory of a trained run, or its FILE.onnx.")
]
SaveMasks = Annotated[bool, Option("--save-masks", help="Keep the predictions in masks.npz.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value instead.")]


def parse_list(text: str) -> list[str]:
    return [name for part in text.split(",") if (name := part.strip())]


def parse_overrides(assignments: list[str] | None) -> dict[str, Any]:
    from osabench.config import parse_assignments

    return parse_assignments(assignments or [])
