"""What a reader yields: the cases of a data set, which are decoded only when needed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from osabench.core.clip import Clip, Split
from osabench.core.protocol import DataSettings


@dataclass(frozen=True)
class Case:
    id: str
    patient: str
    split: Split
    decode: Callable[[], Clip | list[Clip]]
    """Returns one clip, or all the slices of a stack."""
    files: tuple[Path, ...] = ()
    """The files that `decode` reads. Their content is part of the cache key."""
    metadata: object = None
    """Any other input of `decode`, as JSON values. It is part of the cache key."""
    list_images: Callable[[], Mapping[int, Path]] = dict
    """Returns the image files by their first source frame. `score` finds masks by their names."""
    label_map: Mapping[int, int] | None = None
    """From the data set's mask values to the protocol's labels, if they differ."""


class SkippedCase(NamedTuple):
    id: str
    reason: str
    split: Split | None = None
    """Set if the case belongs to a split and could not be read."""


type Reader = Callable[[DataSettings, Path | None], Iterable[Case | SkippedCase]]
"""Takes `protocol.data` and the --data path."""
