"""Where a raster's pixels lie on the Earth, and the outlines of its windows there."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel
from rasterio import DatasetReader
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, GCPTransformer, RPCTransformer
from shapely.affinity import translate

from rsic_batch.errors import InputError
from rsic_batch.scenes.grid import Boxes

Floats = NDArray[np.float64]
EARTH = pyproj.Geod(ellps="WGS84")
_LON_LAT = "EPSG:4326"
_CORNERS_SUFFICE_DEGREES = 0.1  # The sides of a larger outline curve, and get more points.
_POINTS_A_SIDE = 32
_WORLD = shapely.box(-180, -90, 180, 90)


class PixelShape(NamedTuple):
    """A pixel on the ground: its sides in metres, and their bearings in degrees from north."""

    width: Floats
    height: Floats
    col_bearing: Floats
    row_bearing: Floats


class Georeference(BaseModel, frozen=True):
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

    def same_as(self, other: "Georeference") -> bool:
        """Another release of PROJ may spell the same CRS otherwise."""
        return self.model_copy(update={"crs": other.crs}) == other and same_crs(self.crs, other.crs)

    def _fitted(self) -> Any:
        if self.gcps:
            return GCPTransformer([GroundControlPoint(*point) for point in self.gcps])
        return RPCTransformer(RPC.from_gdal(dict(self.rpcs)))

    def _height(self) -> float:
        """With no terrain model, the ground is taken to lie at the RPCs' mean height."""
        return float(dict(self.rpcs).get("HEIGHT_OFF", "0").split()[0])


def same_crs(one: str, other: str) -> bool:
    return one == other or _crs(one).equals(_crs(other), ignore_axis_order=True)


def states_crs(dataset: DatasetReader) -> bool:
    """Whether the file can be placed without `--crs`."""
    try:
        return bool(georeference_of(dataset, "", None))
    except InputError:
        return False


def georeference_of(dataset: DatasetReader, name: str, fallback_crs: str | None) -> Georeference:
    """By its transform, control points or RPCs. `fallback_crs` serves a file that names none."""
    # GDAL reports the identity for a raster that has no transform.
    if not (dataset.transform.is_identity or dataset.transform.is_degenerate):
        crs = _earth_crs(dataset.crs, name, fallback_crs)
        return Georeference(crs=crs, transform=dataset.transform[:6])
    points, points_crs = dataset.gcps
    if len(points) >= 3:
        crs = _earth_crs(points_crs, name, fallback_crs)
        return Georeference(crs=crs, gcps=tuple((p.row, p.col, p.x, p.y) for p in points))
    if dataset.rpcs:
        return Georeference(crs=_LON_LAT, rpcs=tuple(dataset.tags(ns="RPC").items()))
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


def footprints(georeference: Georeference, boxes: Boxes) -> NDArray[np.object_]:
    """[N] outlines in degrees of [N, 4] boxes of pixels. One that is off the Earth is empty."""
    lon, lat = georeference.to_lon_lat(boxes[:, [0, 0, 2, 2]], boxes[:, [1, 3, 3, 1]])
    lon = lon - 360 * np.round(lon / 360)  # Some grids count from 0 to 360.
    extent = np.maximum(np.ptp(lon, axis=1), np.ptp(lat, axis=1))
    is_plain = (extent > 0) & (extent < _CORNERS_SUFFICE_DEGREES)
    result = np.empty(len(boxes), object)
    result[is_plain] = shapely.polygons(np.stack([lon, lat], axis=-1)[is_plain])
    for index in np.flatnonzero(~is_plain):
        result[index] = _curved(georeference, boxes[index])
    return np.asarray(shapely.orient_polygons(result))


def equal_area(shapes: NDArray[np.object_]) -> NDArray[np.object_]:
    """Shapes in degrees, in a projection whose areas are true square metres."""
    project = partial(_transformer("EPSG:6933").transform, direction="INVERSE")
    return np.asarray(shapely.make_valid(shapely.transform(shapes, project, interleaved=False)))


def inner_point(georeference: Georeference, box: Boxes) -> Floats | None:
    """The column and row of a point well inside the part of `box` that is on the Earth."""
    for count in (1, 64):
        shares = (np.arange(count) + 0.5) / count
        cols, rows = np.meshgrid(*(box[i] + shares * (box[i + 2] - box[i]) for i in (0, 1)))
        on_earth = np.isfinite(georeference.to_lon_lat(cols, rows)[0])
        if on_earth.any():
            return np.array([cols[on_earth].mean(), rows[on_earth].mean()])
    return None


def _curved(georeference: Georeference, box: Boxes) -> shapely.Geometry:
    corners = box[[[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]]
    along = np.linspace(0, 4, 4 * _POINTS_A_SIDE + 1)
    ring = np.column_stack([np.interp(along, range(5), corners[:, axis]) for axis in (0, 1)])
    lon, lat = georeference.to_lon_lat(*ring.T)
    if np.isnan(lon).any():
        anchor = inner_point(georeference, box)
        if anchor is None:
            return shapely.Polygon()
        lon, lat = georeference.to_lon_lat(*_pulled_onto_earth(georeference, ring, anchor).T)
    return _on_the_map(lon, lat)


def _pulled_onto_earth(georeference: Georeference, points: Floats, anchor: Floats) -> Floats:
    """Moves each point that is in space towards `anchor`, as far as the horizon, by bisection."""
    inside, outside = np.broadcast_to(anchor, points.shape), points
    trial = points
    for _ in range(20):
        on_earth = np.isfinite(georeference.to_lon_lat(*trial.T)[0])[:, None]
        inside, outside = np.where(on_earth, trial, inside), np.where(on_earth, outside, trial)
        trial = (inside + outside) / 2
    return inside


def _on_the_map(lon: Floats, lat: Floats) -> shapely.Geometry:
    """The area within a closed ring, cut where it crosses 180 degrees."""
    lon = np.unwrap(lon, period=360)
    if abs(lon[-1] - lon[0]) > 180:  # The ring goes round a pole: close it over that pole.
        pole = np.copysign(90, lat.mean())
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [pole, pole])
    area = shapely.make_valid(shapely.Polygon(np.column_stack([lon, lat])), method="structure")
    turns = range(int((lon.min() + 180) // 360), int((lon.max() + 180) // 360) + 1)
    pieces = shapely.get_parts([translate(area, -360 * turn) & _WORLD for turn in turns])
    return shapely.union_all([shapely.Polygon(), *pieces[shapely.area(pieces) > 0]])
