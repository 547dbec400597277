"""All of a layer's tiles, numbered in a row across its segments."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import DTypeLike, NDArray

from rsic_batch.layer.schema import BBOX_FIELDS, SCHEMA
from rsic_batch.layer.search.ranking import Floats, Rows
from rsic_batch.layer.search.segments import Segment
from rsic_batch.layer.search.terms import content_words, keyword

_SCORE_STEPS = 10**6  # Scores closer than one of these are equal.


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

    def tag_counts(self, among: NDArray[np.bool_] | None = None) -> dict[str, int]:
        """How many tiles, of all or of those marked, have each tag. The commonest is first."""
        counts = Counter[str]()
        for segment, first_row in zip(self.segments, self.first_rows, strict=False):
            for tag, (rows, *_) in segment.postings.items():
                counts[tag] += len(rows) if among is None else int(among[first_row + rows].sum())
        return dict((+counts).most_common())

    def chances(self, tag: str, rows: Rows) -> Floats:
        """The tag's probability in these ascending rows, and 0 where it is not among the tags."""
        found = [np.empty(0, np.float32)]
        for number, own in self.split(rows):
            postings = self.segments[number].postings.get(tag)
            found.append(postings.chances_at(own) if postings else np.zeros(len(own), np.float32))
        return np.concatenate(found)

    def likeliest(self, tag: str, k: int) -> Rows:
        """The best k of each segment's tiles that have the tag."""
        found = [
            first_row + segment.postings[tag].likeliest[:k]
            for segment, first_row in zip(self.segments, self.first_rows, strict=False)
            if tag in segment.postings
        ]
        return np.concatenate([np.empty(0, np.int64), *found])

    def saying(self, words: Iterable[str]) -> NDArray[np.bool_]:
        """Which of `descriptions` have all of these words."""
        wanted, counts = set(map(keyword, words)), np.zeros(len(self.descriptions), np.int16)
        for word in wanted & self._descriptions_by_word.keys():
            counts[self._descriptions_by_word[word]] += 1
        return np.asarray(counts == len(wanted))

    def best_described(self, scores: NDArray[Any], k: int) -> Rows:
        """Rows that hold the best k, given a score for each of `descriptions`."""
        # Runs are sorted, so the winners are among the first k rows of the k best runs.
        run_scores = scores[self.run_descriptions]
        runs = np.flatnonzero(run_scores)
        starts = self.run_starts[runs]
        runs = runs[self.best(starts, run_scores[runs], k)]
        lengths = np.minimum(self.run_lengths[runs], k)
        shifts = self.run_starts[runs] - (lengths.cumsum() - lengths)
        return np.repeat(shifts, lengths) + np.arange(lengths.sum())

    def best(self, rows: Rows, scores: NDArray[Any], k: int) -> Rows:
        """The places of the best k: familiar first, then by score, then by confidence."""
        steps = np.round(scores.astype(np.float64) * _SCORE_STEPS)
        return lowest(
            4 * _SCORE_STEPS * self.unfamiliar[rows] - 2 * steps - self.confidence[rows], k
        )

    def split(self, rows: Rows) -> Iterator[tuple[int, Rows]]:
        """The number of each segment that has some of these ascending rows, and its own rows."""
        for number, own in enumerate(np.split(rows, np.searchsorted(rows, self.first_rows[1:-1]))):
            if len(own):
                yield number, own - self.first_rows[number]

    def near(self, box: Sequence[float]) -> NDArray[np.bool_]:
        """Which tiles' bounds meet this west, south, east and north."""
        west, south, east, north = self.bounds
        return (east >= box[0]) & (north >= box[1]) & (west <= box[2]) & (south <= box[3])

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
        table = pa.Table.from_batches([_decoded(piece, schema) for piece in pieces], schema)
        return table.take(np.argsort(np.argsort(owners, kind="stable")))

    @cached_property
    def _descriptions_by_word(self) -> dict[str, NDArray[np.int32]]:
        numbers, key = defaultdict(list), cache(keyword)
        for number, description in enumerate(self.descriptions):
            for word in set(map(key, content_words(" ".join(description)))):
                numbers[word].append(number)
        return {word: np.array(each, np.int32) for word, each in numbers.items()}

    @staticmethod
    def _joined(columns: list[pa.Array], kind: DTypeLike) -> NDArray[Any]:
        arrays = [column.to_numpy(zero_copy_only=False) for column in columns]
        return np.concatenate([np.empty(0, kind), *arrays])


def _decoded(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A cast would do, but takes several times as long."""
    columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in rows.columns]
    return pa.record_batch(columns, schema)


def lowest(cost: NDArray[np.floating], k: int) -> Rows:
    """The places of the lowest k, in order."""
    cutoff = np.partition(cost, k - 1)[k - 1] if k < len(cost) else np.inf
    places = np.flatnonzero(cost <= cutoff)
    return places[np.argsort(cost[places], kind="stable")[:k]]


def _runs(rows: pa.RecordBatch) -> list[tuple[int, Description]]:
    keys = [rows["scene_class"].indices, rows["caption"].indices, rows["unfamiliar"].cast("int8")]
    changes = [np.diff(key.fill_null(-1).to_numpy(), prepend=-2) != 0 for key in keys]
    starts = np.flatnonzero(np.any(changes, axis=0))
    classes, captions = (
        rows[name].take(starts).dictionary_decode().fill_null("").to_pylist()
        for name in Description._fields
    )
    return list(zip(starts.tolist(), map(Description, classes, captions), strict=True))
