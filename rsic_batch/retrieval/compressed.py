"""A FAISS shard for large sets of unit vectors.

Clustered codes of one bit a dimension find candidates, and codes of one byte score them.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsic_batch.retrieval.library import load_faiss
from rsic_batch.retrieval.shards import Vectors

_TRAINING_VECTORS_PER_CLUSTER = 40
_SHARE_PROBED = 0.16  # Text lies far from every tile, so its nearest are in many clusters.
_FEWEST_PIECES = 64  # Of 4 bits each, in a code.
_BATCH = 16_384
_CACHED_ROWS = 512

Floats = NDArray[np.float32]
Rows = NDArray[np.int64]


def compress(vectors: Vectors) -> bytes:
    """The content of a `CompressedShard`'s file."""
    faiss = load_faiss()
    count, width = vectors.shape
    clusters = math.isqrt(count)
    pieces = max(math.ceil(width / 4), _FEWEST_PIECES)
    # The rotation spreads the variance, which an embedding has mostly in its first dimensions.
    kind = f"RR{4 * pieces},IVF{clusters},PQ{pieces}x4fsr,Refine(SQ8)"
    index: Any = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT)
    faiss.extract_index_ivf(index.base_index).cp.min_points_per_centroid = 1
    sample = np.random.default_rng(0).permutation(count)[: clusters * _TRAINING_VECTORS_PER_CLUSTER]
    index.train(vectors[sample].astype(np.float32))
    for start in range(0, count, _BATCH):
        index.add(vectors[start : start + _BATCH].astype(np.float32))
    return bytes(faiss.serialize_index(index))


class CompressedShard:
    """Approximate. The bytes are mapped, so only those that queries visit take memory."""

    def __init__(self, file: Path) -> None:
        faiss = load_faiss()
        self._index: Any = faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC)
        clustered = faiss.extract_index_ivf(self._index.base_index)
        clustered.nprobe = math.ceil(_SHARE_PROBED * clustered.nlist)
        # FAISS decodes a vector at a time, ten times as slowly as NumPy does many.
        fine = faiss.downcast_index(self._index.refine_index)
        codes = faiss.rev_swig_ptr(fine.codes.data(), fine.codes.size())
        self._codes = codes.reshape(fine.ntotal, fine.d)
        self._zero, top = fine.sa_decode(np.repeat([[0], [255]], fine.d, axis=1).astype(np.uint8))
        self._step = (top - self._zero) / 255

    def vectors(self, rows: Rows) -> Floats:
        return np.asarray(self._zero + self._codes[rows] * self._step)

    def cosines(self, query: Floats, rows: Rows) -> Floats:
        """Of the query [E] and the vectors at these rows."""
        batches, weights = np.split(rows, range(0, len(rows), _CACHED_ROWS)), query * self._step
        found = [np.vecdot(self._codes[each].astype(np.float32), weights) for each in batches]
        return np.asarray(np.concatenate(found) + query @ self._zero)

    def nearest(self, query: Floats, k: int) -> Rows:
        """Rows that hold about the nearest k, and more besides, since their order is rough."""
        load_faiss()  # This may be another thread than the one that opened the shard.
        rows = self._index.base_index.search(query[np.newaxis], 2 * k + 100)[1][0]
        return np.asarray(rows[rows >= 0])
