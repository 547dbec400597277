"""Search by example: one FAISS shard for each segment, exact if small and compressed if large."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.search.catalogue import Catalogue, Rows
from rsic_batch.layer.search.segments import Embeddings, Segment
from rsic_batch.layer.search.store import is_sound, save
from rsic_batch.retrieval.compressed import CompressedShard
from rsic_batch.retrieval.shards import Shard, merge

EXACT_TILES = 50_000

Compressor = Callable[[Sequence[Embeddings]], Iterable[bytes]]


class SimilarityIndex:
    def __init__(self, tiles: Catalogue, compress: Compressor | None = None) -> None:
        self._tiles = tiles
        unbuilt = [s for s in tiles.segments if len(s) > EXACT_TILES and not is_sound(s.shard_file)]
        if unbuilt:
            sources = [segment.embeddings() for segment in unbuilt]
            contents = compress(sources) if compress else map(Embeddings.compress, sources)
            for segment, content in zip(unbuilt, contents, strict=True):
                save(segment.shard_file, content)
        self._shards = list(map(_open_shard, tiles.segments, tiles.first_rows.tolist()))

    def nearest(
        self, row: int, k: int, allowed: NDArray[np.bool_] | None
    ) -> tuple[Rows, NDArray[np.float32]]:
        """The allowed tiles most like the one at `row`, other than itself, and their cosines."""
        query = self._tiles.embedding(row)[np.newaxis]
        if allowed is None:
            results = [shard.search(query, k + 1) for shard in self._shards]
        else:
            masks = np.split(allowed, self._tiles.first_rows[1:-1])
            results = [
                shard.search_among(query, k + 1, mask)
                for shard, mask in zip(self._shards, masks, strict=True)
                if mask.any()
            ]
        if not results:
            return np.empty(0, np.int64), np.empty(0, np.float32)
        (similarities,), (rows,) = merge(results, k + 1)
        return rows[rows != row][:k], similarities[rows != row][:k]


def _open_shard(segment: Segment, first_row: int) -> Shard | CompressedShard:
    if len(segment) <= EXACT_TILES:
        return Shard(segment.embeddings().read(), first_row)
    return CompressedShard(segment.shard_file, first_row)
