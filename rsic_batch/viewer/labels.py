"""Which tile is at each pixel of a map square. Colours and clicks both read this, so they agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_cdt

from rsic_batch.layer.gaps import Gaps
from rsic_batch.layer.parts import part_name
from rsic_batch.layer.search.catalogue import Catalogue, Rows
from rsic_batch.viewer.mercator import MARGIN, PIXELS, MapTile
from rsic_batch.viewer.scenes import Levels, Scenes

NOTHING, PENDING, FAILED = -1, -2, -3

_SMALLEST_OUTLINE = 12  # Pixels. Smaller tiles are drawn as dots.
_MOST_OUTLINES = 20_000


class Labels(NamedTuple):
    """[side, side] arrays. The side is `PIXELS`, or twice that to make outlines smooth."""

    rows: NDArray[np.int32]  # A tile's row in the catalogue, or NOTHING, PENDING or FAILED.
    outlined: NDArray[np.bool_]  # False for a dot.

    def at(self, x: float, y: float) -> int:
        """Of a point that is given in the square's pixels."""
        column, row = (np.array([x, y]) * len(self.rows) / PIXELS).astype(int)
        return int(self.rows[row, column])


class Labeller:
    def __init__(self, tiles: Catalogue, scenes: Scenes, gaps: Gaps) -> None:
        self._tiles = tiles
        self._scene_numbers = _scene_numbers(tiles, scenes)
        kinds = dict.fromkeys(gaps.pending, PENDING) | dict.fromkeys(
            gaps.failed | gaps.lost, FAILED
        )
        undone = [
            (number, unit, kinds[name])
            for number, record in enumerate(scenes.records)
            for unit in record.units
            if record.reading and (name := part_name(record.id, unit)) in kinds
        ]
        self._gap_scenes, _, self._gap_kinds = np.array(undone, np.int64).reshape(-1, 3).T
        self._gaps = shapely.STRtree([scenes.unit_outline(n, unit) for n, unit, _ in undone])

    def label(self, square: MapTile, levels: Levels, shades: NDArray[np.uint8] | None) -> Labels:
        """Higher scenes hide lower ones. `shades` are a search's: hits come before other tiles."""
        rows = np.flatnonzero(self._tiles.near(square.bounds(MARGIN)))
        heights = levels[self._scene_numbers[rows]]
        rows, heights = rows[heights >= 0], heights[heights >= 0]
        lit = np.zeros_like(rows) if shades is None else shades[rows].astype(np.int64)

        west, south, east, north = (edge[rows] for edge in self._tiles.bounds)
        sizes = np.maximum(east - west, north - south) / 360 * 2**square.z * PIXELS
        small = sizes < _SMALLEST_OUTLINE
        if (~small).sum() > _MOST_OUTLINES:
            small = sizes < 4 * _SMALLEST_OUTLINE
        centres = square.to_pixels((west + east)[small] / 2, (south + north)[small] / 2)
        # Of the tiles in one pixel, the best hit shows, or else that of the highest scene.
        ranks = (lit << 55 | heights << 32 | rows)[small]
        dots = _spread(*centres, ranks, sizes[small])

        rows, heights, lit = rows[~small], heights[~small], lit[~small]
        table = self._tiles.take(rows, ["col_off", "row_off", "geometry"])
        # Tiles that overlap lie like shingles, so that some of each can be seen.
        order = np.lexsort((table["col_off"], table["row_off"], lit > 0))
        gaps = self._gaps.query(shapely.box(*square.bounds(MARGIN)))
        gaps = gaps[levels[self._gap_scenes[gaps]] >= 0]
        shapes = np.r_[self._gaps.geometries[gaps], shapely.from_wkb(table["geometry"])[order]]
        if not len(shapes):
            return Labels(dots, np.zeros_like(dots, bool))
        labels = np.r_[self._gap_kinds[gaps], rows[order]]
        upwards = np.argsort(np.r_[levels[self._gap_scenes[gaps]], heights[order]], kind="stable")
        drawn = _fill(square, shapes[upwards], labels[upwards].tolist())
        outlined = drawn != NOTHING
        return Labels(np.where(outlined, drawn, dots.repeat(2, 0).repeat(2, 1)), outlined)


def _scene_numbers(tiles: Catalogue, scenes: Scenes) -> Rows:
    """Each tile's scene, which begins its id."""
    numbers = [np.empty(0, np.int64)]
    for segment in tiles.segments:
        pieces = pc.split_pattern(segment.rows["tile_id"], "_", max_splits=2, reverse=True)
        ids = pc.list_element(pieces, 0).dictionary_encode()
        known = np.array([scenes.numbers.get(each, 0) for each in ids.dictionary.to_pylist()])
        numbers.append(known[ids.indices.to_numpy()])
    return np.concatenate(numbers)


def _spread(
    x: NDArray[np.float64], y: NDArray[np.float64], ranks: Rows, sizes: NDArray[np.float64]
) -> NDArray[np.int32]:
    """For each pixel, the row of the nearest dot that reaches it: the low 32 bits of its rank."""
    side = PIXELS + 2 * MARGIN
    best = np.full((side, side), NOTHING, np.int64)
    column, row = (np.floor(value + MARGIN).astype(int) for value in (x, y))
    shown = (np.minimum(column, row) >= 0) & (np.maximum(column, row) < side)
    if shown.any():
        np.maximum.at(best.reshape(-1), (row * side + column)[shown], ranks[shown])
        distances, nearest = distance_transform_cdt(best < 0, return_indices=True)
        reach = max(np.ceil(np.median(sizes[:1000]) / 2), 2)
        best = np.where(distances <= reach, best[tuple(nearest)], NOTHING)
    return best[MARGIN:-MARGIN, MARGIN:-MARGIN].astype(np.int32)


def _fill(square: MapTile, shapes: NDArray[np.object_], labels: Sequence[int]) -> NDArray[np.int32]:
    picture = Image.new("I", (2 * PIXELS, 2 * PIXELS), NOTHING)
    pen = ImageDraw.Draw(picture)
    for owner, corners in zip(*square.rings(shapes), strict=True):
        pen.polygon((2 * corners).ravel().tolist(), labels[owner])
    return np.asarray(picture)
