"""Arrays of small polygons in longitude and latitude."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray
from pyproj import Geod

Shapes = NDArray[np.object_]
Rows = NDArray[np.int64]
Floats = NDArray[np.float64]

_EARTH = Geod(ellps="WGS84")
_HECTARE_M2 = 10_000
# WKB of a polygon with one ring of five points, which is nearly every footprint.
_QUAD_HEADER = bytes.fromhex("01 03000000 01000000 05000000")
_QUAD = np.dtype([("header", f"V{len(_QUAD_HEADER)}"), ("points", "<f8", (5, 2))])


def hectares(shapes: Shapes) -> Floats:
    return _on_ellipsoid(shapely.area(shapes), shapely.bounds(shapes))


def footprint_hectares(footprints: pa.Array, bounds: Floats) -> Floats:
    """`hectares` from WKB and [tiles, 4] bounds. It decodes only unusual shapes."""
    is_quad = pc.starts_with(footprints, _QUAD_HEADER)
    quads = footprints.filter(is_quad).cast(pa.binary(_QUAD.itemsize))
    records = np.frombuffer(quads.buffers()[1] or b"", _QUAD, quads.offset + len(quads))
    corners = records["points"][quads.offset :]
    (x1, y1), (x2, y2) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    areas, plain = np.empty(len(footprints)), is_quad.to_numpy(zero_copy_only=False)
    areas[plain] = abs(x1 * y2 - x2 * y1) / 2  # Half the cross product of the diagonals.
    areas[~plain] = shapely.area(shapely.from_wkb(footprints.filter(~plain)))
    return _on_ellipsoid(areas, bounds)


def _on_ellipsoid(square_degrees: Floats, bounds: Floats) -> Floats:
    """Hectares, by the ellipsoid's scale at each shape's middle latitude."""
    latitudes = np.radians((bounds[:, 1] + bounds[:, 3]) / 2)
    scale = _EARTH.b**2 * np.cos(latitudes) / (1 - _EARTH.es * np.sin(latitudes) ** 2) ** 2
    return np.nan_to_num(square_degrees * np.radians(1) ** 2 * scale / _HECTARE_M2)


def valid(polygons: Shapes) -> Shapes:
    """Control points can twist a footprint, and GEOS refuses to cut a twisted one."""
    twisted = ~shapely.is_valid(polygons)
    mended = polygons.copy()
    mended[twisted] = shapely.make_valid(mended[twisted], method="structure", keep_collapsed=False)
    return mended
