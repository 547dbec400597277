"""The contract of a neck."""

from torch import Tensor, nn
from torch.nn.functional import interpolate

from rsic_batch.models.encoder import Maps


class Neck(nn.Module):
    """`forward(maps)` gives regions [B, L, size]."""

    size: int

    def locate(self, maps: Maps, weights: Tensor) -> Tensor:
        """Spread attention [T, L] over one image, as pictures [T, h, w] of the fine map's size."""
        return weights.unflatten(1, maps.fine.shape[2:])


def as_regions(grid: Tensor) -> Tensor:
    return grid.flatten(2).transpose(1, 2)


def enlarge(grid: Tensor, like: Tensor) -> Tensor:
    return interpolate(grid, like.shape[2:], mode="bilinear")


def spread(pictures: Tensor, maps: Maps) -> Tensor:
    """Enlarge attention pictures to the fine map's size, keeping each one's total."""
    enlarged = enlarge(pictures[:, None], maps.fine)[:, 0]
    return enlarged * pictures[0].numel() / enlarged[0].numel()
