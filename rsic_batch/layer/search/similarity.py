"""The tiles' embeddings, a shard for each segment: exact if it is small, compressed if large."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from rsic_batch.layer.search.catalogue import Catalogue
from rsic_batch.layer.search.ranking import Floats, Rows
from rsic_batch.layer.search.segments import Embeddings, Segment
from rsic_batch.layer.search.store import is_sound, load_batch, save, save_batch

EXACT_TILES = 50_000

Compressor = Callable[[Sequence[Embeddings]], Iterable[bytes]]


class _Shard(Protocol):
    def vectors(self, rows: Rows) -> Floats: ...
    def cosines(self, query: Floats, rows: Rows) -> Floats: ...
    def nearest(self, query: Floats, k: int) -> Rows: ...


class SimilarityIndex:
    """Queries are vectors [E], and rows must ascend."""

    def __init__(self, tiles: Catalogue, compress: Compressor | None = None) -> None:
        self._tiles = tiles
        large = [segment for segment in tiles.segments if len(segment) > EXACT_TILES]
        if unbuilt := [segment for segment in large if not is_sound(_compressed_file(segment))]:
            sources = [segment.embeddings() for segment in unbuilt]
            contents = compress(sources) if compress else map(Embeddings.compress, sources)
            for segment, content in zip(unbuilt, contents, strict=True):
                save(_compressed_file(segment), content)
        self._shards = list(map(_open_shard, tiles.segments))

    def vectors(self, rows: Rows) -> list[Floats]:
        return [v for n, own in self._tiles.split(rows) for v in self._shards[n].vectors(own)]

    def cosines(self, query: Floats, rows: Rows) -> Floats:
        found = [self._shards[n].cosines(query, own) for n, own in self._tiles.split(rows)]
        return np.concatenate([np.empty(0, np.float32), *found])

    def nearest(self, query: Floats, k: int) -> Rows:
        """At least the k nearest of each shard. A compressed one may miss some."""
        shards = zip(self._shards, self._tiles.first_rows, strict=False)
        return np.concatenate([first + shard.nearest(query, k) for shard, first in shards])


class _ExactShard:
    def __init__(self, segment: Segment) -> None:
        file = segment.file.with_suffix(".vectors")
        if not is_sound(file):
            save_batch(file, pa.record_batch({"values": segment.embeddings().read().ravel()}))
        self._vectors = load_batch(file)[0].to_numpy().reshape(len(segment), -1).astype(np.float32)

    def vectors(self, rows: Rows) -> Floats:
        return np.asarray(self._vectors[rows])

    def cosines(self, query: Floats, rows: Rows) -> Floats:
        return np.asarray(np.vecdot(self._vectors[rows], query))

    def nearest(self, query: Floats, k: int) -> Rows:
        return np.argsort(self._vectors @ -query)[:k]


def _compressed_file(segment: Segment) -> Path:
    return segment.file.with_suffix(".faiss")


def _open_shard(segment: Segment) -> _Shard:
    if len(segment) <= EXACT_TILES:
        return _ExactShard(segment)

    from rsic_batch.retrieval.compressed import CompressedShard  # A small layer needs no FAISS.

    return CompressedShard(_compressed_file(segment))
