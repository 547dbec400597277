"""Tiles to feature maps and a retrieval embedding."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rsic_batch.models.spec import EncoderSpec


class Maps(NamedTuple):
    fine: Tensor  # [B, C, size/8, size/8]
    coarse: Tensor  # [B, C, size/32, size/32]

    def pooled(self) -> Tensor:
        return self.coarse.float().mean((2, 3))


class Backbone(nn.Module):
    """A timm CNN that takes uint8 tiles [B, H, W, 3]."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.network = timm.create_model(name, pretrained=pretrained, num_classes=0)
        config = self.network.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(config["std"]))
        stages = self.network.feature_info
        if hasattr(self.network, "stage_ends"):
            stages = stages[-len(self.network.stage_ends) :]
        self._fine_stage = max(i for i, stage in enumerate(stages) if stage["reduction"] <= 8)
        self.fine_size: int = stages[self._fine_stage]["num_chs"]
        self.coarse_size: int = self.network.num_features

    def forward(self, tiles: Tensor) -> Maps:
        mean, deviation = self.mean[:, None, None], self.deviation[:, None, None]
        planes = (tiles.permute(0, 3, 1, 2) - mean) / deviation
        coarse, (fine,) = self.network.forward_intermediates(
            planes.to(next(self.parameters()).dtype), indices=[self._fine_stage]
        )
        return Maps(fine, coarse)

    def early_layers(self, share: float) -> list[nn.Module]:
        """The first `share` of the layers that hold weights, in the order they run."""
        layers = [m for m in self.network.modules() if list(m.parameters(recurse=False))]
        return layers[: round(share * len(layers))]


class Encoder(nn.Module):
    """The backbone, and two linear maps that are fitted to its pooled features."""

    def __init__(self, spec: EncoderSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = Backbone(spec.backbone, pretrained)
        width = self.backbone.coarse_size
        self.projection = (
            nn.Linear(width, spec.embedding_size) if spec.embedding_size else nn.Identity()
        )
        self.outlier = nn.Linear(width, 1)

    def embed(self, pooled: Tensor) -> Tensor:
        """Unit vectors [B, E], so that inner product, cosine and L2 rank alike."""
        return normalize(self.projection(normalize(pooled)))

    def outlier_odds(self, pooled: Tensor) -> Tensor:
        """Log odds [B] that a tile shows cloud or noise and no ground."""
        return self.outlier(normalize(pooled)).squeeze(1)
