"""The Matplotlib style, layout and encoding that all figures share."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from osabench.report.styles import COLORS as COLORS
from osabench.utils.files import write_atomically
from osabench.utils.text import to_single_line

STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "osabench",
}


@contextmanager
def apply_style() -> Iterator[None]:
    with matplotlib.rc_context(matplotlib.rcParamsDefault | STYLE):  # type: ignore[arg-type]
        yield


def encode_figure(figure: Figure, suffix: str) -> bytes:
    """Omit the date, so that the same results give the same bytes."""
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix, dpi=200, metadata=metadata)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path, *, public: bool = False) -> None:
    write_atomically(path, encode_figure(figure, path.suffix[1:]), public=public)
    # Another format reuses this layout.
    figure.set_layout_engine("none")


def label_split(figure: Figure, split: str | None) -> Figure:
    if split == "val":
        figure.suptitle("Validation split")
    return figure


def wrap_label(text: str, width: int) -> str:
    return textwrap.fill(to_single_line(text), width)


def create_panels(
    rows: int, columns: int, width: float, height: float, **shared: bool
) -> tuple[Figure, np.ndarray]:
    figure = Figure((width * columns + 0.4, height * rows + 0.3), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]
