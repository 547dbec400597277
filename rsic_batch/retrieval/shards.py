"""Exact inner-product search over FAISS shards, wherever the shards run."""

import sys
import threading
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rsic_batch.retrieval.library import load_faiss

Vectors = NDArray[np.floating]

# FAISS would take 1.5 GiB. A flat search cuts its work to fit what it is given.
_GPU_SCRATCH_BYTES = 128 << 20
_GPU_MAX_K = 2048
_gpu_lock = threading.Lock()  # The scratch memory serves one call at a time.


class Neighbours(NamedTuple):
    """Best first, and the lower id first among equals. Both arrays are [queries, k]."""

    similarities: NDArray[np.float32]
    ids: NDArray[np.int64]


class VectorIndex(Protocol):
    def search(self, queries: Vectors, k: int) -> Neighbours:
        """The k nearest vectors of each query, or all of them if there are fewer."""

    def search_among(self, queries: Vectors, k: int, allowed: NDArray[np.bool_]) -> Neighbours:
        """The same among the vectors that `allowed` marks, which must be one or more."""


def merge(results: Sequence[Neighbours], k: int) -> Neighbours:
    similarities = np.concatenate([result.similarities for result in results], axis=1)
    ids = np.concatenate([result.ids for result in results], axis=1)
    order = np.lexsort((ids, -similarities), axis=1)[:, :k]
    return Neighbours(np.take_along_axis(similarities, order, 1), np.take_along_axis(ids, order, 1))


def split(vectors: NDArray[Any], shards: int) -> list[tuple[NDArray[Any], int]]:
    """The arguments of each non-empty `Shard`: its vectors and the id of the first."""
    edges = np.unique(np.linspace(0, len(vectors), shards + 1).astype(int))
    return [(vectors[a:b], int(a)) for a, b in pairwise(edges)]


def built_for_cuda() -> bool:
    """Whether this is faiss-gpu. The macOS build has a GPU backend too, which is left alone."""
    return sys.platform != "darwin" and hasattr(load_faiss(), "StandardGpuResources")


@cache
def _gpu_resources() -> Any:
    """One set for all the shards of a process."""
    resources = load_faiss().StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    return resources


class Shard:
    """A run of vectors with consecutive ids, on the GPU when faiss-gpu finds one."""

    # FAISS cuts ties and near-ties by the layout of its blocks, which differs between shardings.
    _SPARE = 16
    _ROUNDING = 1e-5

    def __init__(self, vectors: Vectors, first_id: int = 0) -> None:
        self._vectors = vectors
        self._first_id = first_id
        faiss = load_faiss()
        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(np.ascontiguousarray(vectors, dtype=np.float32))
        self._on_gpu = built_for_cuda() and faiss.get_num_gpus() > 0
        if self._on_gpu:
            with _gpu_lock:
                self._index = faiss.index_cpu_to_gpu(_gpu_resources(), 0, self._index)

    def search(self, queries: Vectors, k: int) -> Neighbours:
        queries = np.ascontiguousarray(queries, dtype=np.float32)
        k = min(k, len(self._vectors))
        return self._search(queries, k, k + self._SPARE)

    def search_among(self, queries: Vectors, k: int, allowed: NDArray[np.bool_]) -> Neighbours:
        """`allowed` has an entry for each of this shard's own vectors."""
        rows = np.flatnonzero(allowed)
        if not len(rows):
            return Neighbours(
                *(np.empty((len(queries), 0), kind) for kind in (np.float32, np.int64))
            )
        similarities, places = Shard(self._vectors[rows]).search(queries, k)
        return Neighbours(similarities, rows[places] + self._first_id)

    def _search(self, queries: NDArray[np.float32], k: int, fetch: int) -> Neighbours:
        rough, rows = self._nearest(queries, min(fetch, len(self._vectors)))
        # Scored again one pair at a time, so that a pair has one score in any shard or batch.
        exact = np.array(
            [(self._vectors[r] * q).sum(axis=1) for q, r in zip(queries, rows, strict=True)],
            dtype=np.float32,
        ).reshape(rows.shape)
        best = merge([Neighbours(exact, rows + self._first_id)], k)
        tie_was_cut = rough[:, k - 1] - rough[:, -1] < self._ROUNDING
        if fetch < len(self._vectors) and tie_was_cut.any():
            wider = self._search(queries[tie_was_cut], k, 4 * fetch)
            best.similarities[tie_was_cut], best.ids[tie_was_cut] = wider
        return best

    def _nearest(self, queries: NDArray[np.float32], k: int) -> Neighbours:
        faiss = load_faiss()
        if not self._on_gpu:
            return Neighbours(*self._index.search(queries, k))
        if k > _GPU_MAX_K:
            vectors = np.ascontiguousarray(self._vectors, dtype=np.float32)
            return Neighbours(*faiss.knn(queries, vectors, k, faiss.METRIC_INNER_PRODUCT))
        with _gpu_lock:
            return Neighbours(*self._index.search(queries, k))


class ShardedIndex:
    """Shards in this process. Any number of them gives the result of one flat search."""

    def __init__(self, shards: Sequence[VectorIndex]) -> None:
        self._shards = shards

    @classmethod
    def of(cls, vectors: Vectors, shards: int = 1) -> "ShardedIndex":
        return cls([Shard(*arguments) for arguments in split(vectors, shards)])

    def search(self, queries: Vectors, k: int) -> Neighbours:
        return merge([shard.search(queries, k) for shard in self._shards], k)

    def search_among(self, queries: Vectors, k: int, allowed: NDArray[np.bool_]) -> Neighbours:
        """For shards that `split` made."""
        parts = zip(self._shards, split(allowed, len(self._shards)), strict=True)
        return merge([shard.search_among(queries, k, own) for shard, (own, _) in parts], k)
