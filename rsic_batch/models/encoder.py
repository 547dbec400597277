"""Tiles to feature maps and a retrieval embedding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rsic_batch.errors import InputError
from rsic_batch.models.spec import EncoderSpec, TaggerSpec
from rsic_batch.models.tagger import Tagger

_TRANSFORMERS = ["vision_transformer", "deit"]  # timm's modules


class Maps(NamedTuple):
    """A CNN's maps at strides 8 and 32, or a ViT's patches at half depth and at the end."""

    fine: Tensor  # [B, C, size/8, size/8]
    coarse: Tensor  # [B, C, size/32, size/32]

    def pooled(self) -> Tensor:
        return self.coarse.float().mean((2, 3))

    def peaks(self) -> Tensor:
        """Each channel's maximum, in which what is small, such as a pool, is not averaged away."""
        return self.coarse.amax((2, 3)).float()


class Backbone(nn.Module):
    """A timm CNN or ViT that takes uint8 tiles [B, H, W, 3], usually `size` pixels across."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, pretrained: bool, size: int = 224, drop_path: float = 0) -> None:
        import timm  # It takes seconds, and a backbone kept as a graph does without.

        super().__init__()
        self._is_vit = timm.models.is_model_in_modules(name, _TRANSFORMERS)
        sizing = {"img_size": size, "dynamic_img_size": True} if self._is_vit else {}
        options = sizing | ({"drop_path_rate": drop_path} if drop_path else {})
        self.network = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
        config = self.network.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(config["std"]))
        stages = self.network.feature_info
        if hasattr(self.network, "stage_ends"):
            stages = stages[-len(self.network.stage_ends) :]
        if self._is_vit and size % (patch := stages[0]["reduction"]):
            raise InputError(f"{name} needs a tile_size that is a multiple of {patch}, not {size}.")
        fine = [i for i, stage in enumerate(stages) if stage["reduction"] <= 8]
        if not (fine or self._is_vit):
            raise InputError(f"{name} has no map at stride 8. Choose a timm CNN or a plain ViT.")
        self._fine_stage = (len(stages) - 1) // 2 if self._is_vit else fine[-1]
        self.fine_size: int = stages[self._fine_stage]["num_chs"]
        self.coarse_size: int = self.network.num_features

    def forward(self, tiles: Tensor) -> Maps:
        coarse, (fine,) = self.network.forward_intermediates(
            self.planes(tiles), indices=[self._fine_stage]
        )
        if self._is_vit:
            coarse = coarse[:, self.network.num_prefix_tokens :].transpose(1, 2).reshape(fine.shape)
        return Maps(fine, coarse)

    def planes(self, tiles: Tensor) -> Tensor:
        """The network's input [B, 3, H, W]."""
        mean, deviation = self.mean[:, None, None], self.deviation[:, None, None]
        return ((tiles.permute(0, 3, 1, 2) - mean) / deviation).to(next(self.parameters()).dtype)

    def early_layers(self, share: float) -> list[nn.Module]:
        """The first `share` of the layers that hold weights, in the order they run."""
        layers = [m for m in self.network.modules() if list(m.parameters(recurse=False))]
        return layers[: round(share * len(layers))]


class Encoder(nn.Module):
    """The backbone, and the small networks on its last map.

    Without a `backbone`, it makes the one that `spec` names, untrained.
    """

    def __init__(
        self, spec: EncoderSpec, tagger: TaggerSpec | None = None, backbone: Backbone | None = None
    ) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = backbone or Backbone(spec.backbone, False, spec.tile_size)
        width = self.backbone.coarse_size
        self.projection = (
            nn.Linear(width, spec.embedding_size) if spec.embedding_size else nn.Identity()
        )
        self.outlier = nn.Linear(width, 1)
        self.tagger = Tagger(tagger, width) if tagger else None

    def embed(self, pooled: Tensor) -> Tensor:
        """Unit vectors [B, E], so that inner product, cosine and L2 rank alike."""
        return normalize(self.projection(normalize(pooled)))

    def outlier_odds(self, pooled: Tensor) -> Tensor:
        """Log odds [B] that a tile is no natural-colour picture of ground."""
        return self.outlier(normalize(pooled)).squeeze(1)
