"""What the engine says about a batch of tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray


def tag_cells(found: Mapping[str, float]) -> tuple[str | None, str | None]:
    """A row's `tags` and `tag_probabilities`."""
    return ";".join(found) or None, ";".join(f"{chance:.3f}" for chance in found.values()) or None


def tags_in(tags: str | None, chances: str | None) -> dict[str, float]:
    """The inverse of `tag_cells`."""
    if not (tags and chances):
        return {}
    return dict(zip(tags.split(";"), map(float, chances.split(";")), strict=True))


@dataclass(frozen=True)
class Captions:
    """Columns of equal length, one entry for each tile."""

    caption: list[str]
    confidence: NDArray[np.float32]
    scene_class: list[str | None]
    tags: list[str | None]  # joined by ";"
    tag_probabilities: list[str | None]  # likewise
    neighbour_id: list[str]
    neighbour_caption: list[str]
    similarity: NDArray[np.float32]
    unfamiliar: NDArray[np.bool_]
    embedding: NDArray[np.float16]
    from_decoder: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.caption)

    def __getitem__(self, tiles: slice) -> "Captions":
        return Captions(*(getattr(self, field.name)[tiles] for field in fields(self)))

    def columns(self) -> dict[str, Any]:
        """What goes into a layer's rows."""
        kept = (f.name for f in fields(self) if f.name not in ("embedding", "from_decoder"))
        return {name: getattr(self, name) for name in kept}

    @classmethod
    def concatenate(cls, batches: Sequence["Captions"]) -> "Captions":
        def joined(name: str) -> Any:
            parts = [getattr(batch, name) for batch in batches]
            is_list = isinstance(parts[0], list)
            return [value for part in parts for value in part] if is_list else np.concatenate(parts)

        return cls(*(joined(field.name) for field in fields(cls)))
