"""A planned scene: all that is needed to list, place and read its tiles. It holds none of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from rsic_batch.scenes.bands import Bands
from rsic_batch.scenes.georeference import Georeference, equal_area, footprints
from rsic_batch.scenes.grid import Boxes, Grid, hull
from rsic_batch.scenes.source import Source

Padding = Literal["mirror", "black"]
Needs = tuple[Literal["acquired", "bands", "crs"], ...]

# An area drawn along a tile's edge must not select the neighbour through rounding.
_EDGE_TOLERANCE = np.array([1, 1, -1, -1]) * 0.05
_SLIVER = 1e-3  # Neighbours' edges cross a little once they are reprojected.
_MOST_OVERLAPS = 256  # Beyond this many scenes of one place, more add no ground.


@dataclass(frozen=True, slots=True)
class Unit:
    """A block of at most 256 tiles, read and written together."""

    number: int
    rows: range
    cols: range
    planned: int  # Fewer than rows x cols where the area of interest ends.


class Scene(BaseModel, frozen=True):
    id: str  # Begins the names of its tiles and parts.
    source: Source
    acquired: datetime | None
    georeference: Georeference
    grid: Grid
    aoi: str | None = Field(repr=False, description="Hex WKB, in columns and rows")
    bands: Bands = Field(description="As --bands takes them")
    indexes: Bands = Field(description="The same in the opened raster, which may be a stack")
    nodata: str | None = Field(description="The bands' nodata values, as text")
    needs: Needs = Field(description="The options that gave what its file lacks")
    padding: Padding = Field(description="What fills the rest of a short tile")
    flip_rows: bool
    flip_cols: bool
    tile_size: int
    pixel_m: float = Field(description="The longer side of a source pixel, at the scene's centre")
    gsd_m: float = Field(description="Metres per model pixel, at the scene's centre")
    too_coarse: bool
    planned: int
    area_km2: float

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def needs_crs(self) -> bool:
        return "crs" in self.needs

    def units(self) -> Iterator[Unit]:
        """Every unit that has a planned tile. With an area of interest, numbers have gaps."""
        grid, aoi = self.grid, self.area()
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
        return self._unit(number, self.area())

    def tiles_in(self, unit: Unit) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The grid row and column of each planned tile."""
        return self._select(unit.rows, unit.cols, self.area())

    def footprint(self, unit: Unit | None = None) -> shapely.Geometry:
        """The outline of a unit or of the whole scene, in longitude and latitude."""
        box = hull(self.grid.boxes(*self.tiles_in(unit))) if unit else self.box
        return footprints(self.georeference, box[None])[0]

    @property
    def box(self) -> Boxes:
        return np.array([0, 0, self.grid.x.length, self.grid.y.length])

    def area(self) -> shapely.Geometry | None:
        """The area of interest, in columns and rows."""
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


def shared_areas(scenes: Sequence[Scene]) -> list[float]:
    """For each scene, the km2 of its planned ground that an earlier one covers too."""
    if len(scenes) < 2:
        return [0.0] * len(scenes)
    outlines = equal_area(np.array([_planned_ground(scene) for scene in scenes], object))
    tree, shared = shapely.STRtree(outlines), []
    for number, outline in enumerate(outlines):
        near = tree.query(outline)
        pieces = shapely.intersection(outlines[near[near < number][:_MOST_OVERLAPS]], outline)
        area = shapely.union_all(pieces).area
        shared.append(round(area / 1e6, 6) if area > _SLIVER * outline.area else 0.0)
    return shared


def _planned_ground(scene: Scene) -> shapely.Geometry:
    area = scene.area()
    if area is None:
        return scene.footprint()
    to_degrees = scene.georeference.to_lon_lat
    ground = shapely.transform(area, lambda xy: np.nan_to_num(np.column_stack(to_degrees(*xy.T))))
    return shapely.make_valid(ground) & scene.footprint()


def tiles_near(grid: Grid, aoi: shapely.Geometry | None) -> tuple[range, range]:
    """The rows and columns of tiles that an area in pixels could touch."""
    if aoi is None:
        return range(grid.y.count), range(grid.x.count)
    if aoi.is_empty:
        return range(0), range(0)
    left, top, right, bottom = aoi.bounds
    return grid.y.near(top, bottom), grid.x.near(left, right)
