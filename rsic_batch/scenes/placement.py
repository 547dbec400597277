"""Where a raster's pixels lie on the Earth."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyproj
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel
from rasterio import DatasetReader
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, GCPTransformer, RPCTransformer

from rsic_batch.errors import InputError

Floats = NDArray[np.float64]
EARTH = pyproj.Geod(ellps="WGS84")
_LON_LAT = "EPSG:4326"


class PixelShape(NamedTuple):
    """A pixel on the ground: its sides in metres, and their bearings in degrees from north."""

    width: Floats
    height: Floats
    col_bearing: Floats
    row_bearing: Floats


class Placement(BaseModel, frozen=True):
    """A CRS, and one of three ways to get from pixels to it. Rasters are never warped."""

    crs: str
    transform: tuple[float, ...] | None = None
    gcps: tuple[tuple[float, float, float, float], ...] = ()  # row, column, x, y
    rpcs: tuple[tuple[str, str], ...] = ()

    def to_lon_lat(self, cols: ArrayLike, rows: ArrayLike) -> tuple[Floats, Floats]:
        """NaN where a point is off the Earth."""
        cols, rows = np.broadcast_arrays(np.asarray(cols, float), np.asarray(rows, float))
        if self.transform:
            a, b, c, d, e, f = self.transform
            x, y = a * cols + b * rows + c, d * cols + e * rows + f
        else:
            with self._fitted() as fitted:
                x, y = fitted.xy(rows.ravel(), cols.ravel(), self._height(), offset="ul")
        lon, lat = (np.reshape(v, cols.shape) for v in _transformer(self.crs).transform(x, y))
        on_earth = np.isfinite(lon) & (np.abs(lat) <= 90)
        return np.where(on_earth, lon, np.nan), np.where(on_earth, lat, np.nan)

    def to_pixels(self, lon: Floats, lat: Floats, near: tuple[float, float]) -> Floats:
        """Columns and rows [N, 2]. Of longitudes 360 degrees apart, the one `near` a pixel wins."""
        x, y = _transformer(self.crs).transform(lon, lat, direction="INVERSE")
        if not self.transform:
            with self._fitted() as fitted:
                rows, cols = fitted.rowcol(x, y, self._height(), op=float)
            return np.column_stack([cols, rows])
        transform = Affine(*self.transform)
        if _crs(self.crs).is_geographic:
            x = x - 360 * np.round((x - (transform @ near)[0]) / 360)
        return np.column_stack(~transform @ (x, y))

    def pixel_shape(self, cols: ArrayLike, rows: ArrayLike) -> PixelShape:
        """Measured on the ellipsoid, so degrees, feet and Web Mercator all come out true."""
        step = 0.25
        lon, lat = self.to_lon_lat(
            np.add.outer([0, step, 0], cols), np.add.outer([0, 0, step], rows)
        )
        bearings, _, lengths = EARTH.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
        return PixelShape(*lengths / step, *bearings)

    def _fitted(self) -> Any:
        if self.gcps:
            return GCPTransformer([GroundControlPoint(*point) for point in self.gcps])
        return RPCTransformer(RPC.from_gdal(dict(self.rpcs)))

    def _height(self) -> float:
        """With no terrain model, the ground is taken to lie at the RPCs' mean height."""
        return float(dict(self.rpcs).get("HEIGHT_OFF", "0").split()[0])


def placement_of(dataset: DatasetReader, name: str, fallback_crs: str | None) -> Placement:
    # GDAL reports the identity for a raster that has no transform.
    if not (dataset.transform.is_identity or dataset.transform.is_degenerate):
        crs = _earth_crs(dataset.crs, name, fallback_crs)
        return Placement(crs=crs, transform=dataset.transform[:6])
    points, points_crs = dataset.gcps
    if len(points) >= 3:
        crs = _earth_crs(points_crs, name, fallback_crs)
        return Placement(crs=crs, gcps=tuple((p.row, p.col, p.x, p.y) for p in points))
    if dataset.rpcs:
        return Placement(crs=_LON_LAT, rpcs=tuple(dataset.tags(ns="RPC").items()))
    raise InputError(
        f"{name} is not georeferenced: it has no transform, world file, control points or RPCs. "
        "Georeference it first, for example with the QGIS Georeferencer."
    )


def _earth_crs(own: Any, name: str, fallback: str | None) -> str:
    text = own.to_wkt(version="WKT2_2019") if own else None
    if text is None or _crs(text).ellipsoid is None:  # A local grid is tied to no place.
        text = fallback
    ellipsoid = _crs(text).ellipsoid if text else None
    if text is None or ellipsoid is None:
        raise InputError(
            f"{name} has coordinates but no CRS that places them on the Earth. "
            "Name one with --crs, such as --crs EPSG:32633."
        )
    if abs(ellipsoid.semi_major_metre / EARTH.a - 1) > 0.01:
        raise InputError(
            f"{name} is not on the Earth: its CRS is {_crs(text).name}. "
            "Layers hold longitude and latitude on the Earth, so leave this scene out."
        )
    return _short_form(text)


@lru_cache(maxsize=256)
def _crs(text: str) -> pyproj.CRS:
    return pyproj.CRS(text)


@lru_cache(maxsize=256)
def _short_form(text: str) -> str:
    """The CRS's code if it states one and matches it, since WKT would swell the manifest."""
    stated = _crs(text).to_json_dict().get("id", {})
    code = f"EPSG:{stated.get('code')}"
    try:
        is_exact = stated.get("authority") == "EPSG" and _crs(code).equals(_crs(text))
    except pyproj.exceptions.CRSError:
        is_exact = False
    return code if is_exact else _crs(text).to_wkt()


@lru_cache(maxsize=256)
def _transformer(crs: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(_crs(crs), _LON_LAT, always_xy=True)
