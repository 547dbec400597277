"""The recurrent pooling network (Prudviraj et al., section 4.4).

Its eq. 4 is circular as printed, so this follows the Recurrent Fusion Network that it cites.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from rsic_batch.models.decoder.attention import Attention
from rsic_batch.models.decoder.necks.base import Neck
from rsic_batch.models.encoder import Maps

STEPS = 8


class _Reader(nn.Module):
    """One LSTM for each source, attending to it and fed the previous states of them all."""

    def __init__(self, source_sizes: Sequence[int], size: int, attention_size: int) -> None:
        super().__init__()
        pool_size = len(source_sizes) * size
        self.starts = nn.ModuleList(nn.Linear(width, size) for width in source_sizes)
        self.cells = nn.ModuleList(nn.LSTMCell(width + pool_size, size) for width in source_sizes)
        self.looks = nn.ModuleList(Attention(w, size, attention_size) for w in source_sizes)

    def forward(self, sources: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """For each source [B, L, C], its states [B, STEPS, size] and weights [B, STEPS, L]."""
        looks = cast(list[Attention], self.looks)
        memories = [look.prepare(source) for look, source in zip(looks, sources, strict=True)]
        hidden = [start(m.mean).tanh() for start, m in zip(self.starts, memories, strict=True)]
        carried = list(hidden)
        states: list[list[Tensor]] = [[] for _ in sources]
        weights: list[list[Tensor]] = [[] for _ in sources]
        for _ in range(STEPS):
            pool = torch.cat(hidden, 1)
            for i, memory in enumerate(memories):
                context, weight = looks[i](memory, hidden[i][:, None])
                inputs = torch.cat([context[:, 0], pool], 1)
                hidden[i], carried[i] = self.cells[i](inputs, (hidden[i], carried[i]))
                states[i].append(hidden[i])
                weights[i].append(weight[:, 0])
        return [torch.stack(s, 1) for s in states], [torch.stack(w, 1) for w in weights]


class RecurrentPooling(Neck):
    """Reads each member neck, then reads those readings; the second reader's states are regions."""

    def __init__(self, members: Sequence[Neck], size: int, attention_size: int) -> None:
        super().__init__()
        self.size = size
        self.members = nn.ModuleList(members)
        self.first = _Reader([member.size for member in members], size, attention_size)
        self.second = _Reader([size], size, attention_size)
        # LSTM states start out nearly alike for all images, which stalls the decoder's training.
        self.norm = nn.LayerNorm(size)

    def forward(self, maps: Maps) -> Tensor:
        return self._read(maps)[0]

    def locate(self, maps: Maps, weights: Tensor) -> Tensor:
        _, first, second = self._read(maps)
        shares = (weights @ second[0].float()).split(STEPS, 1)
        members = cast(list[Neck], self.members)
        pictures = [
            member.locate(maps, share @ looked[0].float())
            for member, share, looked in zip(members, shares, first, strict=True)
        ]
        return torch.stack(pictures).sum(0)

    def _read(self, maps: Maps) -> tuple[Tensor, list[Tensor], Tensor]:
        readings, first = self.first([member(maps) for member in self.members])
        (regions,), (second,) = self.second([self.norm(torch.cat(readings, 1))])
        return self.norm(regions), first, second
