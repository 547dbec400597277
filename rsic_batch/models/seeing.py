"""The encoder, set up for speed on the hardware at hand."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rsic_batch.models.encoder import Encoder, Maps
from rsic_batch.models.folding import fold_batch_norms
from rsic_batch.models.hardware import Hardware


class Sight(NamedTuple):
    regions: Tensor  # [B, L, C], on the device
    embeddings: Tensor  # [B, E]
    outlier_odds: Tensor  # [B]


class FastEncoder:
    """Takes over `encoder`: BatchNorm folded, channels last, in the hardware's number type."""

    def __init__(self, encoder: Encoder, hardware: Hardware) -> None:
        self._encoder, self.hardware = encoder, hardware
        fold_batch_norms(encoder.backbone)
        encoder.to(hardware.device)
        encoder.backbone.network.to(dtype=hardware.dtype, memory_format=torch.channels_last)
        self.backbone: Callable[[Tensor], Maps] = encoder.backbone

    def maps(self, tiles: Tensor) -> Maps:
        """uint8 goes to the device, a quarter of the bytes of float32."""
        return self.backbone(tiles.to(self.hardware.device))

    def see(self, tiles: Tensor, neck: Callable[[Maps], Tensor] | None = None) -> Sight:
        pooled, regions = [], []
        for batch in tiles.split(min(len(tiles), self.hardware.encoder_batch)):
            maps = self.maps(batch)
            pooled.append(maps.pooled())
            regions.append(neck(maps) if neck else torch.empty(len(batch), 0, 0))
        features = torch.cat(pooled)
        embeddings = self._encoder.embed(features)
        return Sight(torch.cat(regions), embeddings, self._encoder.outlier_odds(features))
