"""What every format's reader gives, and what can be wrong with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rsic_batch.datasets.example import NO_LABELS, Cut, Labels


@dataclass(frozen=True, slots=True)
class Row:
    """One entry of a listing, as it was written. Several may name one image."""

    origin: str  # file and row
    image: str
    captions: Sequence[str]
    scene_class: str = ""
    split: str = ""
    cut: Cut | None = None
    tile_id: str = ""
    labels: Labels = NO_LABELS


@dataclass(frozen=True)
class Problem:
    """An error stops training. With anything less, the dataset is used as the message says."""

    kind: str
    origin: str
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        return f"{self.origin}: {self.message}"


def text_of(cell: object) -> str:
    """A cell as text without its margins; a null is empty."""
    return "" if cell is None else str(cell).strip()


def tags_of(cell: object) -> tuple[str, ...]:
    """In lower case, from a list or from text with semicolons, commas or bars between them."""
    names = cell if isinstance(cell, list) else re.split(r"[;,|]", text_of(cell))
    return tuple(dict.fromkeys(filter(None, (text_of(name).lower() for name in names))))
