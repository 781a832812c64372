"""Each model's colour, dash and marker, which are the same in every figure of a report."""

from collections.abc import Iterable
from typing import NamedTuple

from osabench.results.sections import Section

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DARK_COLORS = ["#2E8BFF", "#F2691A", "#00B88A", "#E08AB9", "#FFB52E", "#9ADCFF", "#FFFFFF"]
"""The same hues, for a dark background."""
DASH_COUNT, MARKER_COUNT = 3, 5


class Style(NamedTuple):
    """Indices into each renderer's colours, dashes and markers."""

    label: str
    color: int
    dash: int
    marker: int


type Legend = dict[str, Style]
"""The models to draw."""


def create_legend(sections: Iterable[Section]) -> Legend:
    """The best models come first, so that they get distinct colours and solid lines."""
    models = dict.fromkeys(model for section in sections for model in rank_models(section))
    return {
        model: Style(model, i % len(COLORS), i // len(COLORS) % DASH_COUNT, i % MARKER_COUNT)
        for i, model in enumerate(models)
    }


def rank_models(section: Section) -> list[str]:
    """A model without a headline score, as from supplied masks in an exam, comes last."""
    comparison = section.comparisons.get("score")
    return list(dict.fromkeys([*(comparison.ranking if comparison else []), *section.scored]))
