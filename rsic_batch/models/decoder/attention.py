"""Where the decoder looks. B images, K captions each, L regions of width C."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad


class Memory(NamedTuple):
    """What attention needs of an image, computed once and not at each word."""

    regions: Tensor  # [B, L, C]
    keys: Tensor  # [B, L, A]
    mean: Tensor  # [B, C]

    def select(self, images: Tensor) -> "Memory":
        return Memory(*(part.index_select(0, images) for part in self))


class Attention(nn.Module):
    """Additive attention over regions. Subclasses decide what else enters the context.

    Its tanh(x) is computed as 2 sigmoid(2x) - 1, which a CPU does six times as fast. `matches` are
    those sigmoids; the rest is applied after they are reduced.
    """

    def __init__(self, region_size: int, hidden_size: int, size: int, branches: int = 1) -> None:
        super().__init__()
        self.size = size
        self.key = nn.Linear(region_size, branches * size)
        self.query = nn.Linear(hidden_size, branches * size, bias=False)
        self.score = nn.Linear(size, 1, bias=False)

    def prepare(self, regions: Tensor) -> Memory:
        return Memory(regions, 2 * self.key(regions), regions.mean(1))

    def forward(self, memory: Memory, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """hidden [B, K, H] -> context [B, K, C] and weights [B, K, L]."""
        matches = (memory.keys[:, None] + 2 * self.query(hidden)[:, :, None]).sigmoid_()
        # Padded with zeros, since slicing `matches` would copy them. Softmax ignores the -1.
        score = pad(2 * self.score.weight, (0, matches.shape[3] - self.size))
        weights = linear(matches, score).squeeze(3).softmax(2)
        return self.context(weights @ memory.regions, matches, memory, hidden), weights

    def context(self, spatial: Tensor, matches: Tensor, memory: Memory, hidden: Tensor) -> Tensor:
        return spatial


class SoftAttention(Attention):
    """Xu et al.'s soft attention, with their sigmoid gate on the context."""

    def __init__(self, region_size: int, hidden_size: int, size: int) -> None:
        super().__init__(region_size, hidden_size, size)
        self.gate = nn.Linear(hidden_size, region_size)

    def context(self, spatial: Tensor, matches: Tensor, memory: Memory, hidden: Tensor) -> Tensor:
        return torch.sigmoid(self.gate(hidden)) * spatial


class DualAttention(Attention):
    """Spatial attention plus a channel-weighted mean of the regions (Barata, eq. 2 to 4)."""

    def __init__(self, region_size: int, hidden_size: int, size: int) -> None:
        super().__init__(region_size, hidden_size, size, branches=2)
        self.channels = nn.Linear(size, region_size)

    def context(self, spatial: Tensor, matches: Tensor, memory: Memory, hidden: Tensor) -> Tensor:
        channels = torch.sigmoid(self.channels(2 * matches[..., self.size :].mean(2) - 1))
        return spatial + channels * memory.mean[:, None]


ATTENTIONS = {"soft": SoftAttention, "dual": DualAttention}
