"""The gallery's FAISS shards as Ray actors, shared by all captioners."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from rsic_batch.cluster.layout import CAPTIONER_GPU_SHARE
from rsic_batch.retrieval.shards import Neighbours, Shard, Vectors, built_for_cuda, merge, split


class ShardActor(Shard):
    def __init__(self, boxed_vectors: list[Any], first_id: int) -> None:
        """The vectors come as a reference in a list: Ray logs an error for a bare one."""
        super().__init__(ray.get(boxed_vectors[0]), first_id)


@dataclass(frozen=True)
class RemoteIndex:
    actors: Sequence[Any]

    def search(self, queries: Vectors, k: int) -> Neighbours:
        return merge(ray.get([actor.search.remote(queries, k) for actor in self.actors]), k)

    def search_among(self, queries: Vectors, k: int, allowed: NDArray[np.bool_]) -> Neighbours:
        parts = zip(self.actors, split(allowed, len(self.actors)), strict=True)
        found = [actor.search_among.remote(queries, k, own) for actor, (own, _) in parts]
        return merge(ray.get(found), k)


@contextmanager
def shard_actors(vectors: Vectors, shards: int, on_gpu: bool) -> Iterator[RemoteIndex]:
    """A shard that dies is rebuilt, and the search that it dropped is asked again."""
    # The driver may have no GPU, so ask how FAISS was built and not what it can see.
    use_gpu = on_gpu and built_for_cuda()
    remote = ray.remote(
        num_cpus=0,
        num_gpus=(0.99 - CAPTIONER_GPU_SHARE) / shards if use_gpu else 0,
        max_restarts=-1,
        max_task_retries=-1,
    )(ShardActor)
    # The driver keeps these references, which a restart needs.
    contents = [([ray.put(part)], first_id) for part, first_id in split(vectors, shards)]
    actors = [remote.remote(*arguments) for arguments in contents]
    try:
        yield RemoteIndex(actors)
    finally:
        for actor in actors:
            ray.kill(actor)
