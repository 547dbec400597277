"""The teacher, fine-tuned on the tags, labels whatever the encoder is shown.

So a few thousand labelled tiles become endless ones: turned, zoomed, and cut together in pairs.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from rsic_batch.models.encoder import Encoder
from rsic_batch.models.tagger import TagOutputs

_LEAST_REACH, _MOST_REACH = 0.55, 1.15  # of the ground across a tile
_PAIRED = 0.6


class Tutor:
    """No torch module, so that it is neither trained nor saved along with its pupil."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder.eval().requires_grad_(False)

    @torch.no_grad()
    def __call__(self, tiles: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities in the order of the tagger's logits, and embeddings [B, E]."""
        encoder = self._encoder
        assert encoder.tagger
        maps = encoder.backbone(tiles)
        logits = encoder.tagger.split(encoder.tagger(maps.pooled(), maps.peaks(), coarse))
        chances = TagOutputs(*map(torch.sigmoid, logits))._replace(
            classes=logits.classes.softmax(1)
        )
        return torch.cat(tuple(chances), 1), encoder.embed(maps.pooled()).float()


@torch.autocast("cuda", enabled=False)
@torch.autocast("cpu", enabled=False)
def remixed(tiles: Tensor, kinds: Tensor) -> Tensor:
    """New views of uint8 tiles [B, H, W, 3], on their device.

    Many take a part from the tile before them, where `kinds` [B] says that the two are alike.
    """
    reach, angle, x, y, cut, offset, paired = torch.rand(7, len(tiles), device=tiles.device)
    reach, angle = _LEAST_REACH + (_MOST_REACH - _LEAST_REACH) * reach, 2 * math.pi * angle
    cos, sin, room = reach * angle.cos(), reach * angle.sin(), (1 - reach).abs()
    matrices = torch.stack([cos, -sin, room * (2 * x - 1), sin, cos, room * (2 * y - 1)], 1)
    planes = tiles.permute(0, 3, 1, 2).float()
    grid = affine_grid(matrices.view(-1, 2, 3), list(planes.shape), align_corners=False)
    views = grid_sample(planes, grid, padding_mode="reflection", align_corners=False)

    steps = torch.linspace(-1, 1, tiles.shape[1], device=tiles.device)
    cut = 2 * math.pi * cut[:, None, None]
    beyond = cut.cos() * steps + cut.sin() * steps[:, None] > 0.7 * offset[:, None, None]
    beyond &= ((paired < _PAIRED) & (kinds == kinds.roll(1)))[:, None, None]
    return views.roll(1, 0).where(beyond[:, None], views).round().byte().permute(0, 2, 3, 1)
