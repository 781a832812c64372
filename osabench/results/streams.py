"""streams.json: what a run did on the first streams of each track. It contains patients' images."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from osabench.results.schema import Percent, Record
from osabench.utils.errors import InputError
from osabench.utils.files import read_text

STREAMS_FILE = "streams.json"
OUTLINE_SIZE = 384
Outline = Annotated[str, Field(pattern=r"^[Mlz0-9 -]*$")]
"""SVG path data, in a square of OUTLINE_SIZE units that spans the frame."""


class Footage(Record):
    """The part of a stream that is the same for every model."""

    track: str
    clip: str
    image: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]+$")]
    """A base64 JPEG of all frames, stacked vertically."""
    aspect_ratio: Annotated[float, Field(gt=0)]
    outlines: Annotated[list[Outline], Field(min_length=1)]
    """The true ones, empty for a frame without a mask."""
    scored_steps: list[int]
    shadowed_steps: list[int]
    view_changes: list[int]


class Prediction(Record):
    score: Percent | None
    """The mean Dice of the scored steps."""
    outlines: list[Outline]
    dice: list[Percent | None]
    effective_rank: list[float | None]
    diagnostics: dict[str, list[float | None]]


class StoredStream(Record):
    footage: Footage
    prediction: Prediction


_ADAPTER = TypeAdapter(list[StoredStream])


def encode_streams(streams: list[StoredStream]) -> bytes:
    return _ADAPTER.dump_json(streams)


def load_streams(path: Path) -> list[StoredStream]:
    try:
        return _ADAPTER.validate_json(read_text(path, limit_mb=256))
    except ValidationError as error:
        raise InputError(f"{path} is corrupt: {error.errors()[0]['msg']}.") from error
