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
from rsic_batch.models.tagger import TagOutputs


class EncoderOutput(NamedTuple):
    regions: Tensor  # [B, L, C], on the device
    embeddings: NDArray[np.float32]  # [B, E] unit vectors
    outlier_odds: NDArray[np.float32]  # [B] log odds
    tag_logits: TagOutputs[NDArray[np.float32]] | None
    grey: NDArray[np.bool_]  # [B] whether the tile has no colour at all


def is_grey(tiles: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For tiles [B, H, W, 3], by a sample of their pixels. JPEG may shift a band by 2."""
    sample = tiles[:, 4::16, 4::16].astype(np.int16)
    return np.asarray((abs(np.diff(sample)) <= 2).all((1, 2, 3)))


class FastEncoder:
    """Takes over `encoder`: BatchNorm folded, channels last, in the hardware's number type."""

    def __init__(self, encoder: Encoder, hardware: Hardware) -> None:
        self.encoder, self.hardware = encoder, hardware
        fold_batch_norms(encoder.backbone)
        encoder.to(hardware.device)
        encoder.backbone.network.to(dtype=hardware.dtype, memory_format=torch.channels_last)
        self.backbone: Callable[[Tensor], Maps] = encoder.backbone

    def maps(self, tiles: Tensor) -> Maps:
        """uint8 goes to the device, a quarter of the bytes of float32."""
        return self.backbone(tiles.to(self.hardware.device))

    def __call__(
        self,
        tiles: Tensor,
        neck: Callable[[Maps], Tensor] | None = None,
        coarse: Tensor | None = None,
    ) -> EncoderOutput:
        """Encode uint8 tiles [B, H, W, 3], of which `coarse` [B] marks those with coarse pixels.

        Without a `neck` there are no regions.
        """
        encoder, pooled, peaks, regions = self.encoder, [], [], []
        for batch in tiles.split(min(len(tiles), self.hardware.encoder_batch)):
            maps = self.maps(batch)
            pooled.append(maps.pooled())
            peaks.append(maps.peaks())
            regions.append(neck(maps) if neck else torch.empty(len(batch), 0, 0))
        features, logits = torch.cat(pooled), None
        if encoder.tagger:
            coarse = torch.zeros(len(tiles)) if coarse is None else coarse
            flat = encoder.tagger(features, torch.cat(peaks), coarse.to(features.device)).cpu()
            logits = TagOutputs(*(part.numpy() for part in encoder.tagger.split(flat)))
        embeddings, odds = encoder.embed(features).cpu(), encoder.outlier_odds(features).cpu()
        grey = is_grey(tiles.cpu().numpy())
        return EncoderOutput(torch.cat(regions), embeddings.numpy(), odds.numpy(), logits, grey)
