"""A planned scene: all that is needed to list, place and read its tiles. It holds none of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from rsic_batch.scenes.footprints import footprints
from rsic_batch.scenes.grid import Boxes, Grid, hull
from rsic_batch.scenes.placement import Placement
from rsic_batch.scenes.source import Source

# An area drawn along a tile's edge must not select the neighbour through rounding.
_EDGE_TOLERANCE = np.array([1, 1, -1, -1]) * 0.05


@dataclass(frozen=True, slots=True)
class Unit:
    """A block of at most 256 tiles, read and written together."""

    number: int
    rows: range
    cols: range
    planned: int  # Fewer than rows x cols where the area of interest ends.


class Scene(BaseModel, frozen=True):
    source: Source
    fingerprint: str
    acquired: datetime | None
    placement: Placement
    grid: Grid
    aoi: str | None = Field(repr=False, description="Hex WKB, in columns and rows")
    bands: tuple[int, ...]
    flip_rows: bool
    flip_cols: bool
    tile_size: int
    pixel_m: float = Field(description="The longer side of a source pixel, at the scene's centre")
    gsd_m: float = Field(description="Metres per model pixel, at the scene's centre")
    too_coarse: bool
    planned: int
    area_km2: float

    @property
    def id(self) -> str:
        return self.source.id

    @property
    def name(self) -> str:
        return self.source.name

    def units(self) -> Iterator[Unit]:
        """Every unit that has a planned tile. With an area of interest, numbers have gaps."""
        grid, aoi = self.grid, self._aoi()
        rows, cols = tiles_near(grid, aoi)
        if not (rows and cols):
            return
        across = grid.units_across
        for down in range(rows[0] // grid.unit_rows, rows[-1] // grid.unit_rows + 1):
            for right in range(cols[0] // grid.unit_cols, cols[-1] // grid.unit_cols + 1):
                unit = self._unit(down * across + right, aoi)
                if unit.planned:
                    yield unit

    def unit(self, number: int) -> Unit:
        return self._unit(number, self._aoi())

    def tiles_in(self, unit: Unit) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The grid row and column of each planned tile."""
        return self._select(unit.rows, unit.cols, self._aoi())

    def footprint(self, unit: Unit | None = None) -> shapely.Geometry:
        """The outline of a unit or of the whole scene, in longitude and latitude."""
        box = hull(self.grid.boxes(*self.tiles_in(unit))) if unit else self.box
        return footprints(self.placement, box[None])[0]

    @property
    def box(self) -> Boxes:
        return np.array([0, 0, self.grid.x.length, self.grid.y.length])

    def _aoi(self) -> shapely.Geometry | None:
        aoi = shapely.from_wkb(self.aoi)
        shapely.prepare(aoi)
        return aoi

    def _unit(self, number: int, aoi: shapely.Geometry | None) -> Unit:
        rows, cols = self.grid.block(number)
        planned = len(rows) * len(cols)
        if aoi is not None:
            x, y = self.grid.x, self.grid.y
            block = shapely.box(
                x.start(cols[0]), y.start(rows[0]), x.stop(cols[-1]), y.stop(rows[-1])
            )
            if not aoi.intersects(block):
                planned = 0
            elif not aoi.covers(block):
                planned = len(self._select(rows, cols, aoi)[0])
        return Unit(number, rows, cols, planned)

    def _select(
        self, rows: range, cols: range, aoi: shapely.Geometry | None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        row, col = np.repeat(rows, len(cols)), np.tile(cols, len(rows))
        if aoi is None:
            return row, col
        wanted = shapely.intersects(
            aoi, shapely.box(*(self.grid.boxes(row, col) + _EDGE_TOLERANCE).T)
        )
        return row[wanted], col[wanted]


def tiles_near(grid: Grid, aoi: shapely.Geometry | None) -> tuple[range, range]:
    """The rows and columns of tiles that an area in pixels could touch."""
    if aoi is None:
        return range(grid.y.count), range(grid.x.count)
    if aoi.is_empty:
        return range(0), range(0)
    left, top, right, bottom = aoi.bounds
    return grid.y.near(top, bottom), grid.x.near(left, right)
