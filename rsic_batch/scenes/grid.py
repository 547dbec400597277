"""The grid of tiles over a raster, in whole source pixels, and its blocks of work."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Boxes = NDArray[np.int64]  # [..., 4]: left, top, right, bottom, with the last two exclusive
UNIT_TILES = 256


class Axis(BaseModel, frozen=True):
    """Tiles of `span` pixels, every `stride` pixels, along `length` pixels.

    A remainder under a quarter of a tile joins the last tile. A larger one gets a short tile
    of its own, or with `inward` a whole one that overlaps its neighbour.
    """

    length: int
    span: int
    stride: int
    inward: bool = False

    @property
    def count(self) -> int:
        steps, remainder = divmod(max(self.length - self.span, 0), self.stride)
        return steps + 1 + (4 * remainder >= self.span)

    def start(self, index: NDArray[np.int64] | int) -> NDArray[np.int64]:
        last = max(self.length - self.span, 0) if self.inward else self.length
        return np.asarray(np.minimum(index * self.stride, last))

    def stop(self, index: NDArray[np.int64] | int) -> NDArray[np.int64]:
        return np.where(index == self.count - 1, self.length, self.start(index) + self.span)

    def near(self, low: float, high: float) -> range:
        """At least every tile that reaches into this stretch of pixels."""
        first = min(max(int(low - self.span) // self.stride, 0), self.count - 1)
        return range(first, min(max(int(high) // self.stride + 2, 0), self.count))


class Grid(BaseModel, frozen=True):
    x: Axis
    y: Axis
    unit_cols: int
    unit_rows: int

    @classmethod
    def over(cls, x: Axis, y: Axis, in_strips: bool) -> "Grid":
        """Units are square, or as wide as they can be where the file decodes whole rows anyway."""
        widest = UNIT_TILES if in_strips else max(math.isqrt(UNIT_TILES), UNIT_TILES // y.count)
        cols = _even_share(x.count, widest)
        return cls(x=x, y=y, unit_cols=cols, unit_rows=_even_share(y.count, UNIT_TILES // cols))

    @property
    def units_across(self) -> int:
        return math.ceil(self.x.count / self.unit_cols)

    def block(self, number: int) -> tuple[range, range]:
        """The rows and columns of tiles in a unit."""
        down, across = divmod(number, self.units_across)
        top, left = down * self.unit_rows, across * self.unit_cols
        return (
            range(top, min(top + self.unit_rows, self.y.count)),
            range(left, min(left + self.unit_cols, self.x.count)),
        )

    def boxes(self, rows: NDArray[np.int64], cols: NDArray[np.int64]) -> Boxes:
        sides = self.x.start(cols), self.y.start(rows), self.x.stop(cols), self.y.stop(rows)
        return np.stack(sides, axis=-1)


def hull(boxes: Boxes) -> Boxes:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _even_share(total: int, most: int) -> int:
    """The part size that cuts `total` into the fewest parts of at most `most`, evenly."""
    return math.ceil(total / math.ceil(total / most))
