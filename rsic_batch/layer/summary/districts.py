"""Cut tiles at the borders of districts, and measure the pieces on the ellipsoid.

Only a tile that a border crosses is cut. Any other is wholly in or out, as one corner of it is.
"""

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import Geod

from rsic_batch.layer.summary.overlaps import Rows, Shapes, valid

_EARTH = Geod(ellps="WGS84")
_HECTARE_M2 = 10_000


class Districts:
    """Valid shapes in degrees. They may overlap, and their points and lines hold no ground."""

    def __init__(self, shapes: Shapes) -> None:
        pieces, owners = shapely.get_parts(shapes, return_index=True)
        pieces, inner = shapely.get_parts(pieces, return_index=True)  # Collections nest once.
        has_area = shapely.area(pieces) > 0
        self._polygons, self._owners = pieces[has_area], owners[inner][has_area]
        shapely.prepare(self._polygons)
        self._tree = shapely.STRtree(self._polygons)

    def cut(self, shapes: Shapes) -> tuple[Rows, Rows, NDArray[np.float64]]:
        """For each piece: its place in `shapes`, its district and its hectares."""
        tiles, rows = _single_polygons(shapes)
        if not len(tiles):
            return rows, rows, np.empty(0)
        near = self._tree.query(shapely.box(*shapely.total_bounds(tiles)))
        polygons, tree = self._polygons[near], shapely.STRtree(tiles)

        sides, side_polygon = _sides(polygons)
        side, tile = tree.query(sides, "intersects")
        crossings = np.unique(side_polygon[side] * len(tiles) + tile)
        crossing_polygon, crossed = np.divmod(crossings, len(tiles))
        pieces = shapely.intersection(valid(tiles[crossed]), polygons[crossing_polygon])

        polygon, tile = tree.query(polygons)
        counts = shapely.get_num_coordinates(tiles)
        corners = shapely.get_coordinates(tiles)[counts.cumsum() - counts]
        inside = ~np.isin(polygon * len(tiles) + tile, crossings)
        inside[inside] = shapely.contains_xy(polygons[polygon[inside]], corners[tile[inside]])
        polygon, tile = polygon[inside], tile[inside]

        return (
            rows[np.concatenate([tile, crossed])],
            self._owners[near][np.concatenate([polygon, crossing_polygon])],
            np.concatenate([hectares(tiles)[tile], hectares(pieces)]),
        )


def hectares(shapes: Shapes) -> NDArray[np.float64]:
    """The area of small shapes in degrees, by the ellipsoid's scale at their middle latitude."""
    latitudes = np.radians(shapely.bounds(shapes)[:, 1::2].mean(axis=1))
    scale = _EARTH.b**2 * np.cos(latitudes) / (1 - _EARTH.es * np.sin(latitudes) ** 2) ** 2
    return np.nan_to_num(shapely.area(shapes) * np.radians(1) ** 2 * scale / _HECTARE_M2)


def _single_polygons(shapes: Shapes) -> tuple[Shapes, Rows]:
    """With the place of each in `shapes`. `get_parts` alone would copy every one."""
    several = shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON
    pieces, owners = shapely.get_parts(shapes[several], return_index=True)
    rows = np.concatenate([np.flatnonzero(~several), np.flatnonzero(several)[owners]])
    polygons = np.concatenate([shapes[~several], pieces])
    kept = ~shapely.is_empty(polygons)
    return polygons[kept], rows[kept]


def _sides(polygons: Shapes) -> tuple[Shapes, Rows]:
    """Each straight side as a line, with the place of its polygon."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    joined = ring[1:] == ring[:-1]
    ends = np.stack([points[:-1], points[1:]], axis=1)[joined]
    return shapely.linestrings(ends), owners[ring[1:][joined]]
