"""The encoder, set up for speed on the hardware at hand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.models.backends.folding import fold_batch_norms
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.encoder import Encoder, Maps


class EncoderOutput(NamedTuple):
    regions: Tensor  # [B, L, C], on the device
    embeddings: NDArray[np.float32]  # [B, E] unit vectors
    outlier_odds: NDArray[np.float32]  # [B] log odds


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

    def __call__(
        self, tiles: Tensor, neck: Callable[[Maps], Tensor] | None = None
    ) -> EncoderOutput:
        """Encode uint8 tiles [B, H, W, 3]. Without a `neck` there are no regions."""
        pooled, regions = [], []
        for batch in tiles.split(min(len(tiles), self.hardware.encoder_batch)):
            maps = self.maps(batch)
            pooled.append(maps.pooled())
            regions.append(neck(maps) if neck else torch.empty(len(batch), 0, 0))
        features = torch.cat(pooled)
        outputs = self._encoder.embed(features), self._encoder.outlier_odds(features)
        return EncoderOutput(torch.cat(regions), *(each.cpu().numpy() for each in outputs))
