"""A FAISS shard for large sets of unit vectors: clustered, at one byte a dimension."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsic_batch.retrieval.library import load_faiss
from rsic_batch.retrieval.shards import Neighbours, Vectors

_TRAINING_VECTORS_PER_CLUSTER = 40
_CLUSTERS_PROBED = 16
_BATCH = 16_384


def compress(vectors: Vectors) -> bytes:
    """The content of a `CompressedShard`'s file."""
    faiss = load_faiss()
    count, width = vectors.shape
    clusters = math.isqrt(count)
    # Distance ranks unit vectors as cosine does, and suffers less from rounding.
    index: Any = faiss.index_factory(width, f"IVF{clusters},SQ8", faiss.METRIC_L2)
    index.cp.min_points_per_centroid = 1
    sample = np.random.default_rng(0).permutation(count)[: clusters * _TRAINING_VECTORS_PER_CLUSTER]
    index.train(vectors[sample].astype(np.float32))
    for start in range(0, count, _BATCH):
        index.add(vectors[start : start + _BATCH].astype(np.float32))
    return bytes(faiss.serialize_index(index))


class CompressedShard:
    """Approximate. The file is mapped, so only the clusters that queries visit take memory."""

    def __init__(self, file: Path, first_id: int = 0) -> None:
        faiss = load_faiss()
        self._index: Any = faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC)
        self._first_id = first_id

    def search(self, queries: Vectors, k: int) -> Neighbours:
        k = min(k, self._index.ntotal)
        found = self._search(queries, k, _CLUSTERS_PROBED)
        if (found.ids >= self._first_id).all():
            return found
        return self._search(queries, k, self._index.nlist)

    def search_among(self, queries: Vectors, k: int, allowed: NDArray[np.bool_]) -> Neighbours:
        """Visits every cluster, since the allowed vectors may all be far from the query."""
        faiss, bits = load_faiss(), np.packbits(allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        return self._search(queries, min(k, int(allowed.sum())), self._index.nlist, selector)

    def _search(self, queries: Vectors, k: int, clusters: int, selector: Any = None) -> Neighbours:
        options = load_faiss().SearchParametersIVF()
        options.nprobe, options.sel = clusters, selector
        distances, ids = self._index.search(queries.astype(np.float32), k, params=options)
        return Neighbours(1 - distances / 2, ids + self._first_id)
