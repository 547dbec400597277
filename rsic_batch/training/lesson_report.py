"""What `rsic gallery add` learnt, and what that would do to the rest of the corrected layer."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from rsic_batch.datasets.rows import tags_of
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.inference.info import Lesson, ModelInfo
from rsic_batch.inference.lessons import Hit, Lessons, Row
from rsic_batch.inference.stage import Floats
from rsic_batch.layer.imagery import scene_id_of
from rsic_batch.layer.parts import Part
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.show import tiles_sheet
from rsic_batch.layer.stream import read_each
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.storage import locate

_SAMPLED_TILES = 20_000
_SHOWN = 24
_SAME_ENCODER = 0.9  # the least cosine of a tile's stored embedding and its new one
_VERBS = {"add": "Add the tag", "remove": "Remove the tag", "class": "Give the class"}


@dataclass
class Effect:
    """On the tiles of a layer that were not themselves corrected."""

    layer: Layer
    others: int = 0
    changed: int = 0
    by_change: Counter[str] = field(default_factory=Counter)
    shown: list[Row] = field(default_factory=list)  # some changed rows, each with its `change`


@dataclass(frozen=True)
class Report:
    model: str
    corrected: int
    rows: int  # of the map that the corrections were among, or 0 for pictures
    learnt: list[Lesson]
    effect: Effect | None

    @property
    def picture(self) -> str | None:
        """Where the picture of changed tiles is, if any would change."""
        return f"{self.model}.changes.png" if self.effect and self.effect.changed else None

    def lines(self) -> Iterator[str]:
        among = f" of the file's {self.rows:,}" if self.rows else ""
        yield f"Corrected {_counted(self.corrected, 'tile')}{among}."
        effect, spreading = self.effect, [lesson for lesson in self.learnt if lesson.weight]
        for lesson in spreading:
            line = f'{_VERBS[lesson.action]} "{lesson.name}": from {len(lesson.examples):,} tiles'
            more = effect and effect.by_change[_wording(lesson.action, lesson.name)]
            yield f"{line}, for {more:,} more." if effect else f"{line}."
        if lone := [_wording(each.action, each.name) for each in self.learnt if not each.weight]:
            yield f"From one tile each, which is too few to spread: {', '.join(lone)}."
        if not self.learnt:
            yield "No tag or class was changed, so no lesson spreads to other tiles."
        elif effect:
            others = _counted(effect.others, "other tile")
            yield f"{effect.changed:,} of the layer's {others} would change."
        elif spreading:
            yield (
                "With no layer of this model's to compare with, a lesson may learn the look of "
                "your place and spread all over it. Give one with --layer."
            )

    def publish_picture(self) -> None:
        file = locate(f"{self.model}.changes.png")
        if not (self.effect and self.picture):
            if file.is_file():  # It is of the model that this one replaced.
                file.delete()
            return
        rows, stream = pd.DataFrame(self.effect.shown), io.BytesIO()
        rows.attrs = dict(self.effect.layer.provenance)
        footer = f"{len(rows):,} of the {self.effect.changed:,} that would change"
        tiles_sheet(rows, self.effect.layer.location, 6, footer, "change").save(stream, "PNG")
        file.publish(stream.getvalue())


@dataclass(frozen=True)
class TaughtLayer:
    """A layer, less the tiles that were corrected."""

    layer: Layer
    corrected: frozenset[str]

    @classmethod
    def of(
        cls,
        layer: Layer | None,
        source: ModelFolder,
        ids: Sequence[str],
        embeddings: NDArray[np.float16],
    ) -> "TaughtLayer | None":
        """None unless its encoder is that of `source`, which gave these tiles `embeddings`."""
        if not (layer and layer.parts):
            return None
        if layer.manifest.model.fingerprint == source.fingerprint:
            return cls(layer, frozenset(ids))
        own = dict(zip(ids, embeddings.astype(np.float32), strict=True))
        parts = [part for part in layer.parts if scene_id_of(ids[0]) in part.name]
        for rows, vectors in read_each(parts, lambda p: (p.read(["tile_id"]), p.embeddings())):
            for id, stored in zip(rows["tile_id"].to_pylist(), vectors, strict=True):
                if id in own and len(stored) == len(own[id]) and stored @ own[id] > _SAME_ENCODER:
                    return cls(layer, frozenset(ids))
        return None

    def sample(self) -> Floats:
        """Embeddings [N, E], from parts all over the layer."""
        tiles = sum(scene.tiles for scene in self.layer.manifest.scenes)
        parts = self.layer.parts[:: ceil(tiles / _SAMPLED_TILES)]
        return np.concatenate([vectors for _, vectors in self._read(parts, ["tile_id"])])

    def effect(self, source: ModelFolder, info: ModelInfo, gallery: Gallery) -> Effect:
        """Of the lessons in `info`. The layer is taken to show those of `source` already."""
        earlier = Lessons(source.info, source.gallery().later())
        lessons, effect = Lessons(info, gallery.later()), Effect(self.layer)
        rng = np.random.default_rng(0)
        for rows, vectors in self._read(self.layer.parts, None):
            effect.others += len(rows)
            old, new = earlier.hits(vectors), lessons.hits(vectors)
            for tile in sorted(old.keys() | new.keys()):
                (before,), hits = rows.slice(tile, 1).to_pylist(), new.get(tile, [])
                after = lessons.revised(before, hits)
                changes = _differences(before, after) + _withdrawn(after, old.get(tile, []), hits)
                if changes:
                    effect.changed += 1
                    effect.by_change.update(changes)
                    # Reservoir sampling: each changed tile is as likely to be shown.
                    place = rng.integers(effect.changed) if effect.changed > _SHOWN else _SHOWN
                    if effect.changed <= _SHOWN or place < _SHOWN:
                        effect.shown[place : place + 1] = [after | {"change": ", ".join(changes)}]
        return effect

    def _read(
        self, parts: Sequence[Part], columns: list[str] | None
    ) -> Iterator[tuple[pa.Table, Floats]]:
        for rows, vectors in read_each(parts, lambda part: (part.read(columns), part.embeddings())):
            others = np.array([id not in self.corrected for id in rows["tile_id"].to_pylist()])
            yield rows.filter(others), vectors[others].astype(np.float32)


def _differences(before: Row, after: Row) -> list[str]:
    old, new = (set(tags_of(row["tags"])) for row in (before, after))
    changes = [_wording("add", tag) for tag in sorted(new - old)]
    changes += [_wording("remove", tag) for tag in sorted(old - new)]
    if after["scene_class"] != before["scene_class"]:
        changes.append(_wording("class", after["scene_class"] or "no class"))
    return changes


def _withdrawn(row: Row, old: Sequence[Hit], new: Sequence[Hit]) -> list[str]:
    """Earlier lessons that show in the row, and no longer apply to it."""
    kept, tags = {(hit.lesson.action, hit.lesson.name) for hit in new}, tags_of(row["tags"])
    undone = []
    for action, name in sorted({(hit.lesson.action, hit.lesson.name) for hit in old} - kept):
        shows = {"add": name in tags, "remove": name not in tags}
        if shows.get(action, name == row["scene_class"]):
            undone.append(f"no longer {_wording(action, name)}")
    return undone


def _wording(action: str, name: str) -> str:
    return {"add": "+", "remove": "-", "class": "now "}[action] + name


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
