"""Find which tiles lie in which districts, and which of them a border may cross.

Bounding boxes settle this, so that only the few tiles on a border need decoding and cutting.
"""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from rsic_batch.layer.summary.shapes import Floats, Rows, Shapes

_RUN_TILES = 16
_RUNS_AT_ONCE = 20_000


class Pairs(NamedTuple):
    tiles: Rows
    polygons: Rows


class Districts:
    """From valid shapes in degrees. They may overlap, and their points and lines hold no ground.

    `polygons` are their single polygons, and `owners` has the district of each.
    """

    def __init__(self, shapes: Shapes) -> None:
        pieces, owners = shapely.get_parts(shapes, return_index=True)
        pieces, inner = shapely.get_parts(pieces, return_index=True)  # Collections nest once.
        has_area = shapely.area(pieces) > 0
        self.polygons, self.owners = pieces[has_area], owners[inner][has_area]
        shapely.prepare(self.polygons)
        self._prepared = threading.Lock()  # A prepared shape builds its index as it is used.
        self._tree = shapely.STRtree(self.polygons)

        rings, ring_polygons = shapely.get_rings(self.polygons, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        first = np.flatnonzero(ring[1:] == ring[:-1])
        starts, ends = points[first], points[first + 1]
        self._side_polygons = ring_polygons[ring[first]]
        self._side_middles, self._side_halves = (starts + ends).T / 2, (ends - starts).T / 2
        self._side_tree = shapely.STRtree(shapely.linestrings(np.stack([starts, ends], axis=1)))

    def locate(self, bounds: Floats, parts: Rows) -> tuple[Pairs, Pairs]:
        """The tiles wholly inside a polygon, and those whose box its border meets.

        `bounds` is [tiles, 4] and `parts` has the number of each tile's part. Thread-safe.
        """
        count = len(bounds)
        middles, halves = (
            (bounds[:, :2] + bounds[:, 2:]).T / 2,
            (bounds[:, 2:] - bounds[:, :2]).T / 2,
        )
        # Consecutive tiles of a part are neighbours, so the trees are asked about runs of them.
        starts = np.union1d(np.arange(0, count, _RUN_TILES), np.flatnonzero(np.diff(parts)) + 1)
        low, high = np.fmin.reduceat(bounds[:, :2], starts), np.fmax.reduceat(bounds[:, 2:], starts)
        runs, lengths = shapely.box(*low.T, *high.T), np.diff(starts, append=count)

        def near(tree: shapely.STRtree) -> Iterator[tuple[Rows, Rows]]:
            pairs = tree.query(runs)
            for run, item in np.array_split(pairs, pairs.shape[1] // _RUNS_AT_ONCE + 1, axis=1):
                pair, place = np.nonzero(np.arange(_RUN_TILES) < lengths[run, None])
                yield starts[run[pair]] + place, item[pair]

        # A pair is kept as one number, polygon * count + tile.
        crossings = []
        for tile, side in near(self._side_tree):
            offsets = self._side_middles[:, side] - middles[:, tile]
            meets = _side_meets_box(offsets, self._side_halves[:, side], halves[:, tile])
            crossings.append(self._side_polygons[side[meets]] * count + tile[meets])
        crossed = np.unique(np.concatenate(crossings))
        centred = []
        for tile, polygon in near(self._tree):
            with self._prepared:
                holds = shapely.contains_xy(self.polygons[polygon], *middles[:, tile])
            centred.append(polygon[holds] * count + tile[holds])
        inside = np.setdiff1d(np.concatenate(centred), crossed, assume_unique=True)
        return Pairs(inside % count, inside // count), Pairs(crossed % count, crossed // count)


def _side_meets_box(offsets: Floats, side_halves: Floats, box_halves: Floats) -> NDArray[np.bool_]:
    """By separating axes. Each argument is [2, pairs]; `offsets` run between their middles."""
    (x, y), (dx, dy), (width, height) = offsets, side_halves, box_halves
    along = (abs(x) <= width + abs(dx)) & (abs(y) <= height + abs(dy))
    return np.asarray(along & (abs(x * dy - y * dx) <= width * abs(dy) + height * abs(dx)))
