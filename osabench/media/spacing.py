"""A pixel spacing as users write it."""

import re
from contextlib import suppress

from osabench.utils.errors import InputError


def parse_spacing(text: str) -> tuple[float, float]:
    """Parse one size in mm, or the row's and the column's, with decimal points or commas."""
    parts = re.split(r"\s*[x×;]\s*|,?\s+|,(?=\d*\.)", text.lower().replace("mm", "").strip())
    with suppress(ValueError):
        sizes = [float(part.replace(",", ".")) for part in parts]
        if len(sizes) <= 2 and all(0.001 < size < 50 for size in sizes):
            return sizes[0], sizes[-1]
    raise InputError(
        f"spacing is {text!r}. It must be in mm per pixel: 0.3, or 0.3 x 0.4 (row x column)."
    )
