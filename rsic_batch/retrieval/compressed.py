"""A FAISS shard for large sets of unit vectors: clustered, at one byte a dimension."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsic_batch.retrieval.library import load_faiss
from rsic_batch.retrieval.shards import Vectors

_TRAINING_VECTORS_PER_CLUSTER = 40
_CLUSTERS_PROBED = 16
_BATCH = 16_384
_SCAN_IS_FASTER_BY = 30  # for each vector, than fetching it alone

Floats = NDArray[np.float32]
Rows = NDArray[np.int64]


def compress(vectors: Vectors) -> bytes:
    """The content of a `CompressedShard`'s file."""
    faiss = load_faiss()
    count, width = vectors.shape
    clusters = math.isqrt(count)
    index: Any = faiss.index_factory(width, f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1
    sample = np.random.default_rng(0).permutation(count)[: clusters * _TRAINING_VECTORS_PER_CLUSTER]
    index.train(vectors[sample].astype(np.float32))
    index.make_direct_map()
    for start in range(0, count, _BATCH):
        index.add(vectors[start : start + _BATCH].astype(np.float32))
    return bytes(faiss.serialize_index(index))


class CompressedShard:
    """Approximate. The file is mapped, so only the clusters that queries visit take memory."""

    def __init__(self, file: Path) -> None:
        faiss = load_faiss()
        self._index: Any = faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC)
        self._index.nprobe = _CLUSTERS_PROBED

    def vectors(self, rows: Rows) -> Floats:
        return np.asarray(self._index.reconstruct_batch(rows))

    def cosines(self, query: Floats, rows: Rows) -> Floats:
        """Of the query [E] and the vectors at these rows."""
        if len(rows) * _SCAN_IS_FASTER_BY < self._index.ntotal:
            return np.asarray(np.vecdot(self.vectors(rows), query))
        everywhere = load_faiss().SearchParametersIVF(nprobe=self._index.nlist)
        _, found, ids = self._index.range_search(query[np.newaxis], -np.inf, params=everywhere)
        cosines = np.empty(self._index.ntotal, np.float32)
        cosines[ids] = found
        return cosines[rows]

    def nearest(self, query: Floats, k: int) -> Rows:
        rows = self._index.search(query[np.newaxis], k)[1][0]
        return np.asarray(rows[rows >= 0])
