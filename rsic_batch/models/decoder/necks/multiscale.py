"""The second paper's necks (Prudviraj et al., sections 4.1 to 4.3).

At the paper's width of 512, each branch has its 256 channels.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from rsic_batch.models.decoder.necks.base import Neck, as_regions, enlarge
from rsic_batch.models.encoder import Maps

PAPER_SIZE = 512


class BuTd(Neck):
    """Bottom-up and top-down: the coarse map enlarged in two steps, with no lateral link."""

    def __init__(self, fine_size: int, coarse_size: int, size: int | None) -> None:
        super().__init__()
        self.size = size or PAPER_SIZE
        self.narrow = _conv(coarse_size, self.size // 2)
        self.widen = _conv(self.size // 2, self.size, kernel=3)

    def forward(self, maps: Maps) -> Tensor:
        doubled = interpolate(self.narrow(maps.coarse), scale_factor=2, mode="bilinear")
        return as_regions(enlarge(self.widen(doubled), maps.fine))


class _Context(Neck):
    """Parallel views of the coarse map, merged, enlarged and joined with the fine map."""

    def __init__(
        self, fine_size: int, size: int, entry: nn.Module, views: list[nn.Module], refine: nn.Module
    ) -> None:
        super().__init__()
        self.size = size
        self.entry = entry
        self.views = nn.ModuleList(views)
        self.merge = _conv(len(views) * (size // 2), size)
        self.lateral = _conv(fine_size, size // 2)
        self.refine = refine

    def forward(self, maps: Maps) -> Tensor:
        coarse = self.entry(maps.coarse)
        views = torch.broadcast_tensors(*(view(coarse) for view in self.views))
        context = enlarge(self.merge(torch.cat(views, 1)), maps.fine)
        return as_regions(self.refine(torch.cat([context, self.lateral(maps.fine)], 1)))


class Wmsc(_Context):
    """Wider multi-scale context: 1x1, separable 3x3 and 5x5, and a global pool."""

    def __init__(self, fine_size: int, coarse_size: int, size: int | None) -> None:
        size = size or PAPER_SIZE
        half = size // 2
        views = [
            _conv(coarse_size, half),
            *(nn.Sequential(_conv(coarse_size, half), _separable(half, half, k)) for k in (3, 5)),
            _global_pool(coarse_size, half),
        ]
        super().__init__(fine_size, size, nn.Identity(), views, _conv(size + half, size))


class Amsc(_Context):
    """Atrous multi-scale context: 1x1, a global pool, and separable 3x3 at rates 2, 4 and 6."""

    def __init__(self, fine_size: int, coarse_size: int, size: int | None) -> None:
        size = size or PAPER_SIZE
        half = size // 2
        views = [
            _conv(half, half),
            _global_pool(half, half),
            *(_separable(half, half, 3, rate) for rate in (2, 4, 6)),
        ]
        refine = _separable(size + half, size, 3)
        super().__init__(fine_size, size, _conv(coarse_size, half), views, refine)


def _conv(inputs: int, outputs: int, kernel: int = 1) -> nn.Module:
    # Group norm, unlike batch norm, gives the same result for any batch size or worker count.
    convolution = nn.Conv2d(inputs, outputs, kernel, padding="same", bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(1, outputs), nn.ReLU())


def _separable(inputs: int, outputs: int, kernel: int, rate: int = 1) -> nn.Module:
    depthwise = nn.Conv2d(inputs, inputs, kernel, padding="same", dilation=rate, groups=inputs)
    return nn.Sequential(depthwise, _conv(inputs, outputs))


def _global_pool(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), _conv(inputs, outputs))
