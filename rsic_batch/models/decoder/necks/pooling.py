"""The first paper's necks: the coarse map as it is, or pooled at three scales."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv_transpose2d

from rsic_batch.models.decoder.necks.base import Neck, as_regions, spread
from rsic_batch.models.encoder import Maps


class Grid(Neck):
    windows: tuple[int, ...] = (1,)

    def __init__(self, fine_size: int, coarse_size: int, size: int | None) -> None:
        super().__init__()
        self.size = size or coarse_size
        self.narrow = nn.Conv2d(coarse_size, size, 1) if size else nn.Identity()

    def forward(self, maps: Maps) -> Tensor:
        grid = self.narrow(maps.coarse)
        levels = [avg_pool2d(grid, window, stride=1) for window in self._windows_within(maps)]
        return torch.cat([as_regions(level) for level in levels], 1)

    def locate(self, maps: Maps, weights: Tensor) -> Tensor:
        windows = self._windows_within(maps)
        sides = [maps.coarse.shape[2] - window + 1 for window in windows]
        levels = weights.split([side * side for side in sides], 1)
        cells = [
            conv_transpose2d(level.reshape(-1, 1, side, side), level.new_ones(1, 1, w, w) / w**2)
            for level, side, w in zip(levels, sides, windows, strict=True)
        ]
        return spread(torch.cat(cells, 1).sum(1), maps)

    def _windows_within(self, maps: Maps) -> list[int]:
        return [window for window in self.windows if window <= maps.coarse.shape[2]]


class Pyramid(Grid):
    """Averages over 1, 2 and 4 cells at stride 1: 101 regions from a 7 x 7 map."""

    windows = (1, 2, 4)
