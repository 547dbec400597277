"""Give ground that several tiles cover to one of them.

Most tiles overlap nothing, and pixel windows and bounding boxes show that with no geometry.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from rsic_batch.layer.schema import BBOX_FIELDS

COLUMNS = ["acquired", "confidence", "col_off", "row_off", "width", "height", "geometry", "bbox"]

Shapes = NDArray[np.object_]
Rows = NDArray[np.int64]


class Overlaps:
    """The newer scene wins, then the scene added later, then the more confident tile.

    `tiles` has `COLUMNS`, in parts of `part_sizes` rows, from the scenes numbered `part_scenes`.
    """

    def __init__(
        self, tiles: pa.Table, part_sizes: Sequence[int], part_scenes: Sequence[int]
    ) -> None:
        scenes = np.repeat(np.array(part_scenes, np.int64), part_sizes)
        starts = np.column_stack([tiles["col_off"], tiles["row_off"]]).astype(np.int64)
        stops = starts + np.column_stack([tiles["width"], tiles["height"]])
        self._rows = np.flatnonzero(
            _overlap_in_scene(scenes, starts, stops)
            | _near_another_scene(tiles, part_sizes, np.array(part_scenes))
        )
        self._scenes, self._starts, self._stops = (a[self._rows] for a in (scenes, starts, stops))
        suspects = tiles.select(["acquired", "confidence", "geometry"]).take(self._rows)
        acquired = suspects["acquired"].cast(pa.int64()).fill_null(np.iinfo(np.int64).min)
        order = np.lexsort((suspects["confidence"].to_numpy(), self._scenes, acquired.to_numpy()))
        self._ranks = np.argsort(order)
        self._shapes = valid(shapely.from_wkb(suspects["geometry"]))
        self._tree = shapely.STRtree(self._shapes)

    def trim(self, footprints: Shapes, first_row: int) -> Shapes:
        """What is left of the footprints of consecutive rows. Some may be empty."""
        low, high = np.searchsorted(self._rows, [first_row, first_row + len(footprints)])
        losers, winners = self._tree.query(self._shapes[low:high])
        losers += low
        outranked = self._ranks[winners] > self._ranks[losers]
        losers, winners = losers[outranked], winners[outranked]
        apart = (self._starts[losers] >= self._stops[winners]).any(axis=1)
        apart |= (self._starts[winners] >= self._stops[losers]).any(axis=1)
        apart &= self._scenes[losers] == self._scenes[winners]
        losers, winners = losers[~apart] - low, winners[~apart]

        left = self._shapes[low:high].copy()
        while len(losers):  # Each round takes one winner from every tile that has ground left.
            now = np.unique(losers, return_index=True)[1]
            left[losers[now]] = shapely.difference(left[losers[now]], self._shapes[winners[now]])
            later = ~shapely.is_empty(left)[losers]
            later[now] = False
            losers, winners = losers[later], winners[later]
        trimmed = footprints.copy()
        trimmed[self._rows[low:high] - first_row] = left
        return trimmed


def valid(polygons: Shapes) -> Shapes:
    """Control points can twist a footprint, and GEOS refuses to cut a twisted one."""
    twisted = ~shapely.is_valid(polygons)
    mended = polygons.copy()
    mended[twisted] = shapely.make_valid(mended[twisted], method="structure", keep_collapsed=False)
    return mended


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
    tiles: pa.Table, part_sizes: Sequence[int], part_scenes: Rows
) -> NDArray[np.bool_]:
    """Tiles whose bounds reach into those of another scene's part."""
    boxes = tiles["bbox"].combine_chunks()
    corners = np.column_stack([boxes.field(name) for name in BBOX_FIELDS])
    low, high = corners[:, :2], corners[:, 2:]
    edges = np.cumsum([0, *part_sizes])
    part_low, part_high = np.fmin.reduceat(low, edges[:-1]), np.fmax.reduceat(high, edges[:-1])
    outlines = shapely.box(*part_low.T, *part_high.T)
    pairs = shapely.STRtree(outlines).query(outlines)
    near = np.zeros(len(tiles), bool)
    for part, other in pairs.T[part_scenes[pairs[0]] != part_scenes[pairs[1]]]:
        rows = slice(edges[part], edges[part + 1])
        near[rows] |= ((low[rows] < part_high[other]) & (high[rows] > part_low[other])).all(axis=1)
    return near
