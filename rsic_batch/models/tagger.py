"""The network that says what is in a tile, which captions are then checked against."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rsic_batch.models.spec import TaggerSpec

_HIDDEN_SIZE = 512
_DROPOUT = 0.25
IMPOSSIBLE = -30.0  # a logit


class TagOutputs[Array](NamedTuple):
    """Logits, probabilities or targets, with a row for each tile."""

    present: Array  # [B, tags] it is clearly there
    true: Array  # [B, tags] naming it would be true: it, or a thing like it, is arguably there
    leads: Array  # [B, tags] naming it would name what the tile mainly shows
    classes: Array  # [B, classes] one of them
    phrases: Array  # [B, phrases] a caption of the tile would use it


class Tagger(nn.Module):
    """`width` is the channels of the backbone's last map."""

    possible: Tensor

    def __init__(self, spec: TaggerSpec, width: int) -> None:
        super().__init__()
        self.spec = spec
        self._sizes = [len(spec.tags)] * 3 + [len(spec.classes), len(spec.phrases)]
        self.norm = nn.LayerNorm(width)
        self.hidden = nn.Linear(2 * width, _HIDDEN_SIZE)
        self.scale = nn.Embedding(2, _HIDDEN_SIZE)
        self.dropout = nn.Dropout(_DROPOUT)
        self.output = nn.Linear(_HIDDEN_SIZE, sum(self._sizes))
        nn.init.zeros_(self.scale.weight)
        # For fine and for coarse tiles: no training tile 1 km across shows a car or a pool.
        self.register_buffer("possible", torch.ones(2, sum(self._sizes)))

    def forward(self, means: Tensor, peaks: Tensor, coarse: Tensor) -> Tensor:
        """Logits for `split`, from the pooled map [B, width] and whether each tile is coarse."""
        pooled = torch.stack([means, peaks], 1)
        hidden = self.hidden(self.dropout(self.norm(pooled).flatten(1))) + self.scale(coarse.long())
        logits = self.output(self.dropout(nn.functional.gelu(hidden))).float()
        return logits.where(self.possible[coarse.long()] > 0, IMPOSSIBLE)

    def split(self, logits: Tensor) -> TagOutputs[Tensor]:
        return TagOutputs(*logits.split(self._sizes, 1))
