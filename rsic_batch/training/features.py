"""The frozen encoder's output for every view of every image, computed once."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy

import torch
from torch import Tensor

from rsic_batch.inference.encode import fastest_encoder
from rsic_batch.models.backends.fast_encoder import FastEncoder
from rsic_batch.models.encoder import Encoder
from rsic_batch.training.images import Batch, Images, prefetch
from rsic_batch.training.loop import Trainer
from rsic_batch.training.workspace import Cache

_CHUNKS_WORTH_AN_EXPORT = 2


def cache_features(
    trainer: Trainer,
    name: str,
    encoder: Encoder,
    tile: Callable[[int], Tensor],
    count: int,
    maps: Sequence[str] = (),
) -> Cache:
    """`pooled` features of `count` tiles, and those of `fine` and `coarse` that `maps` names."""

    def load(items: range) -> Batch:
        return {"tiles": torch.stack([tile(item) for item in items])}

    @torch.no_grad()
    def compute(chunks: Sequence[range]) -> Iterator[Batch]:
        set_up = fastest_encoder if len(chunks) > _CHUNKS_WORTH_AN_EXPORT else FastEncoder
        fast = set_up(deepcopy(encoder), trainer.hardware)
        for batch in prefetch(load, chunks, trainer.hardware):
            seen = [fast.maps(part) for part in batch["tiles"].split(fast.hardware.encoder_batch)]
            kept = {key: torch.cat([getattr(each, key).half() for each in seen]) for key in maps}
            yield kept | {"pooled": torch.cat([each.pooled() for each in seen])}

    return Cache(trainer.workspace, name, count, compute)


def cache_views(
    trainer: Trainer, name: str, encoder: Encoder, images: Images, views: int, maps: Sequence[str]
) -> Cache:
    """Row `view * images + image`, so that the plain images come first."""
    count = len(images.examples)

    def tile(row: int) -> Tensor:
        return images.view(row % count, row // count)

    return cache_features(trainer, name, encoder, tile, views * count, maps)
