"""All of a layer's tiles, numbered in a row across its segments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import DTypeLike, NDArray

from rsic_batch.layer.schema import BBOX_FIELDS, SCHEMA
from rsic_batch.layer.search.segments import Segment

Rows = NDArray[np.int64]


class Description(NamedTuple):
    """What a tile is said to be. A million tiles have a few thousand of these between them."""

    scene_class: str
    caption: str


class Catalogue:
    """Tiles come in runs that share a description and `unfamiliar`, the most confident first."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.first_rows = np.cumsum([0, *map(len, segments)])
        numbers: dict[Description, int] = {}
        starts, described = [], []
        for segment, first_row in zip(segments, self.first_rows, strict=False):
            for start, description in _runs(segment.rows):
                starts.append(first_row + start)
                described.append(numbers.setdefault(description, len(numbers)))
        self.descriptions = list(numbers)
        self.run_starts = np.array(starts, np.int64)
        self.run_lengths = np.diff(self.run_starts, append=len(self))
        self.run_descriptions = np.array(described, np.int32)
        self.classes = sorted({description.scene_class for description in numbers})

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        return self._joined([segment.rows["confidence"] for segment in self.segments], np.float32)

    @cached_property
    def unfamiliar(self) -> NDArray[np.bool_]:
        return self._joined([segment.rows["unfamiliar"] for segment in self.segments], np.bool_)

    @cached_property
    def description_numbers(self) -> NDArray[np.int32]:
        """Each tile's place in `descriptions`."""
        return np.repeat(self.run_descriptions, self.run_lengths)

    @cached_property
    def class_numbers(self) -> NDArray[np.int32]:
        """Each tile's place in `classes`, where the empty name stands for no class."""
        places = {name: place for place, name in enumerate(self.classes)}
        numbers = np.array([places[name] for name, _ in self.descriptions], np.int32)
        return numbers[self.description_numbers]

    @cached_property
    def bounds(self) -> list[NDArray[np.float64]]:
        """West, south, east and north of every tile."""
        boxes = [segment.rows["bbox"] for segment in self.segments]
        return [self._joined([box.field(n) for box in boxes], np.float64) for n in BBOX_FIELDS]

    @cached_property
    def acquired(self) -> NDArray[np.datetime64]:
        """In UTC, and NaT where it is not known."""
        return self._joined([segment.rows["acquired"] for segment in self.segments], "M8[us]")

    def chance_of(self, tag: str) -> NDArray[np.float32]:
        """Each tile's probability of the tag, and 0 where it is not among the tile's tags."""
        chances = np.zeros(len(self), np.float32)
        for segment, first_row in zip(self.segments, self.first_rows, strict=False):
            tags, stored = segment.rows["tags"], segment.rows["tag_chances"]
            lists = (each.split(";") for each in tags.dictionary.to_pylist())
            ranks = np.array([*(each.index(tag) if tag in each else -1 for each in lists), -1])
            ranks = ranks[tags.indices.fill_null(-1).to_numpy()]
            rows = np.flatnonzero(ranks >= 0)
            places = stored.offsets.to_numpy()[rows] + ranks[rows]
            chances[first_row + rows] = stored.values.to_numpy()[places]
        return chances

    def near(self, box: Sequence[float]) -> NDArray[np.bool_]:
        """Which tiles' bounds meet this west, south, east and north."""
        west, south, east, north = self.bounds
        return (east >= box[0]) & (north >= box[1]) & (west <= box[2]) & (south <= box[3])

    def embedding(self, row: int) -> NDArray[np.float16]:
        owner = int(np.searchsorted(self.first_rows, row, "right")) - 1
        return self.segments[owner].embedding(row - self.first_rows[owner])

    def footprints(self, rows: Rows) -> NDArray[np.object_]:
        return np.asarray(shapely.from_wkb(self.take(rows, ["geometry"])["geometry"]))

    def take(self, rows: Rows, columns: Sequence[str] = SCHEMA.names) -> pa.Table:
        """These rows of the layer, in this order."""
        schema = pa.schema([SCHEMA.field(name) for name in columns])
        owners = np.searchsorted(self.first_rows, rows, "right") - 1
        places = rows - self.first_rows[owners]
        pieces = [
            self.segments[owner].rows.select(columns).take(places[owners == owner])
            for owner in np.unique(owners).tolist()
        ]
        table = pa.Table.from_batches([piece.cast(schema) for piece in pieces], schema)
        return table.take(np.argsort(np.argsort(owners, kind="stable")))

    @staticmethod
    def _joined(columns: list[pa.Array], kind: DTypeLike) -> NDArray[Any]:
        arrays = [column.to_numpy(zero_copy_only=False) for column in columns]
        return np.concatenate([np.empty(0, kind), *arrays])


def _runs(rows: pa.RecordBatch) -> list[tuple[int, Description]]:
    keys = [rows["scene_class"].indices, rows["caption"].indices, rows["unfamiliar"].cast("int8")]
    changes = [np.diff(key.fill_null(-1).to_numpy(), prepend=-2) != 0 for key in keys]
    starts = np.flatnonzero(np.any(changes, axis=0))
    classes, captions = (
        rows[name].take(starts).dictionary_decode().fill_null("").to_pylist()
        for name in Description._fields
    )
    return list(zip(starts.tolist(), map(Description, classes, captions), strict=True))
