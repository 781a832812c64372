"""The options of the Saab models."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class Settings:
    units: Annotated[int, Field(ge=1, le=5)] | None = 4
    """4 has the best validation Dice on ACDC. None selects by each run's validation loss."""
    selection: bool = True
    crf: bool = True
    rounds: Annotated[int, Field(ge=1, le=10_000)] = 80
    """Boosting rounds. With budget.seconds, the last pass continues until the deadline."""

    # The remaining options are not in the paper.
    passes: Annotated[int, Field(ge=1, le=8)] = 4
    """The first locates the heart. Later passes take a crop and the previous probabilities."""
    position: bool = True
    reweight: bool = True
    """Weight pixels by their inverse sampling probability."""
    largest: bool = True
    """Keep only the largest connected component of the foreground."""
