"""Compress a layer's tile embeddings on Ray, one task for each shard."""

from collections.abc import Iterator, Sequence

import ray

from rsic_batch.cluster.runtime import connect, wait_for
from rsic_batch.cluster.visibility import require_shared
from rsic_batch.layer.search.segments import Embeddings


def compress_on_ray(address: str | None, shards: Sequence[Embeddings]) -> Iterator[bytes]:
    """Workers read the layer and hand the shards back, so only the layer need be shared."""
    with connect(address):
        require_shared([shards[0].parts[0].file])
        compress = ray.remote(Embeddings.compress)
        pending = [compress.remote(shard) for shard in shards]
        while pending:
            try:
                yield wait_for(pending.pop(0), "build the index")
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
