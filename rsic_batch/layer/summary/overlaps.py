"""Give ground that several tiles cover to one of them.

Most tiles overlap nothing, and pixel windows and bounding boxes show that with no geometry.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from rsic_batch.layer.summary.shapes import Floats, Rows, Shapes, hectares, valid

COLUMNS = ["acquired", "confidence", "col_off", "row_off", "width", "height", "geometry"]


class Overlaps:
    """The newer scene wins, then the scene added later, then the more confident tile.

    `tiles` has `COLUMNS`, in parts of `part_sizes` rows, from the scenes numbered `part_scenes`.
    `bounds` is [tiles, 4]: west, south, east and north.
    """

    def __init__(
        self, tiles: pa.Table, bounds: Floats, part_sizes: Sequence[int], part_scenes: Sequence[int]
    ) -> None:
        scenes = np.repeat(np.array(part_scenes, np.int64), part_sizes)
        starts = np.column_stack([tiles["col_off"], tiles["row_off"]]).astype(np.int64)
        stops = starts + np.column_stack([tiles["width"], tiles["height"]])
        suspect = _overlap_in_scene(scenes, starts, stops)
        suspect |= _near_another_scene(bounds, part_sizes, np.array(part_scenes))
        self._rows = np.flatnonzero(suspect)
        self._scenes, self._starts, self._stops = (a[self._rows] for a in (scenes, starts, stops))
        suspects = tiles.select(["acquired", "confidence", "geometry"]).filter(suspect)
        acquired = suspects["acquired"].cast(pa.int64()).fill_null(np.iinfo(np.int64).min)
        order = np.lexsort((suspects["confidence"].to_numpy(), self._scenes, acquired.to_numpy()))
        self._ranks = np.argsort(order)
        self._undated = suspects["acquired"].is_null().to_numpy()
        self._shapes = valid(shapely.from_wkb(suspects["geometry"]))
        self._tree = shapely.STRtree(self._shapes)

    def trim(self, batch: slice) -> tuple[Rows, Shapes, float]:
        """The places in `batch` of tiles that may overlap, and what is left of them, if anything.

        Also gives the hectares that they lost to another scene for want of a date.
        """
        low, high = np.searchsorted(self._rows, [batch.start, batch.stop])
        losers, winners = self._tree.query(self._shapes[low:high])
        losers += low
        outranked = self._ranks[winners] > self._ranks[losers]
        losers, winners = losers[outranked], winners[outranked]
        apart = (self._starts[losers] >= self._stops[winners]).any(axis=1)
        apart |= (self._starts[winners] >= self._stops[losers]).any(axis=1)
        apart &= self._scenes[losers] == self._scenes[winners]
        losers, winners = losers[~apart] - low, winners[~apart]

        left = self._shapes[low:high].copy()
        undated = 0.0
        while len(losers):  # Each round takes one winner from every tile that has ground left.
            now = np.unique(losers, return_index=True)[1]
            loser, winner = losers[now], winners[now]
            before = left[loser]
            left[loser] = shapely.difference(before, self._shapes[winner])
            guessed = self._undated[loser + low] & (
                self._scenes[loser + low] != self._scenes[winner]
            )
            undated += hectares(before[guessed]).sum() - hectares(left[loser[guessed]]).sum()
            later = ~shapely.is_empty(left)[losers]
            later[now] = False
            losers, winners = losers[later], winners[later]
        return self._rows[low:high] - batch.start, left, undated


def _overlap_in_scene(scenes: Rows, starts: Rows, stops: Rows) -> NDArray[np.bool_]:
    """Tiles whose columns or rows overlap others in their scene, or that repeat a window."""
    suspect = np.zeros(len(scenes), bool)
    window = np.zeros(len(scenes), np.int64)
    for start, stop in zip(starts.T, stops.T, strict=True):
        # All scenes are laid along one axis, far apart, and a stretch is known by its start.
        lows, stretch = np.unique(start + (scenes << 32), return_inverse=True)
        highs = lows.copy()
        np.maximum.at(highs, stretch, stop + (scenes << 32))
        suspect |= np.append(highs[:-1] > lows[1:], False)[stretch]
        suspect |= np.append(False, np.maximum.accumulate(highs)[:-1] > lows[1:])[stretch]
        window = window * len(lows) + stretch
    _, window, repeats = np.unique(window, return_inverse=True, return_counts=True)
    return np.asarray(suspect | (repeats[window] > 1))


def _near_another_scene(
    bounds: Floats, part_sizes: Sequence[int], part_scenes: Rows
) -> NDArray[np.bool_]:
    """Tiles whose bounds reach into those of another scene's part."""
    low, high = bounds[:, :2], bounds[:, 2:]
    edges = np.cumsum([0, *part_sizes])
    part_low, part_high = np.fmin.reduceat(low, edges[:-1]), np.fmax.reduceat(high, edges[:-1])
    outlines = shapely.box(*part_low.T, *part_high.T)
    pairs = shapely.STRtree(outlines).query(outlines)
    near = np.zeros(len(bounds), bool)
    for part, other in pairs.T[part_scenes[pairs[0]] != part_scenes[pairs[1]]]:
        rows = slice(edges[part], edges[part + 1])
        near[rows] |= ((low[rows] < part_high[other]) & (high[rows] > part_low[other])).all(axis=1)
    return near
