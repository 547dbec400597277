"""A user's shapes, from a vector file or from a notebook, and where they are on the Earth."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.warp import transform_geom
from shapely.affinity import translate

from rsic_batch.errors import InputError
from rsic_batch.scenes.redaction import public_name, redact

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from pyproj import CRS

type Shapes = (
    str
    | os.PathLike[str]
    | GeoDataFrame
    | GeoSeries
    | shapely.Geometry
    | Sequence[shapely.Geometry]
)

_DEGREES = "OGC:CRS84"
_WORLD = shapely.box(-180, -90, 180, 90)
# A straight side in one CRS is a curve in another. Pieces this long keep within centimetres of it.
_SIDE_METRES = 500
_MOST_SIDES = 100_000
_ASSIGN = "Assign its true CRS, with ogr2ogr -a_srs or GeoDataFrame.set_crs."


def read_aoi(source: Shapes) -> shapely.Geometry:
    """All the features of `source` (see `read_features`) as one geometry in degrees."""
    return shapely.union_all(to_lon_lat(read_features(source)))


def read_features(source: Shapes) -> "GeoDataFrame":
    """The features with their own columns and CRS, checked to be somewhere on the Earth.

    `source` is a vector file, of which every layer is read, a GeoDataFrame or GeoSeries, or one or
    more shapely geometries in longitude and latitude.
    """
    import geopandas  # Slow to import, and most runs have no shapes.

    if isinstance(source, str | os.PathLike):
        name = public_name(os.fspath(source))
        first, *others = (_checked(layer, name) for layer in _layers(source, name))
        return _joined(first, others) if others else first
    if isinstance(source, geopandas.GeoDataFrame):
        return _checked(source, "The GeoDataFrame")
    if isinstance(source, geopandas.GeoSeries):
        return _checked(geopandas.GeoDataFrame(geometry=source), "The GeoSeries")
    try:
        shapes = geopandas.GeoSeries(source, crs=_DEGREES)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A {type(source).__name__} is no area. "
            "Give a vector file, a GeoDataFrame, or shapely geometries in degrees."
        ) from error
    return _checked(geopandas.GeoDataFrame(geometry=shapes), "The shape")


def to_lon_lat(features: "GeoDataFrame") -> NDArray[np.object_]:
    """A valid shape in degrees for each row of `read_features`, cut where it crosses 180."""
    from geopandas import GeoSeries

    crs = features.crs
    shapes = shapely.make_valid(shapely.force_2d(features.geometry.to_numpy()))
    shapes[shapely.is_missing(shapes)] = shapely.Polygon()
    if not crs.is_geographic:
        side = _SIDE_METRES / crs.axis_info[0].unit_conversion_factor
        shapes = shapely.segmentize(shapes, np.maximum(side, shapely.length(shapes) / _MOST_SIDES))
    elif _in_degrees(crs):
        beyond = (np.abs(shapely.bounds(shapes)[:, ::2]) > 180).any(axis=1)
        shapes[beyond] = [_wrapped(shape) for shape in shapes[beyond]]
    if crs.equals(_DEGREES, ignore_axis_order=True):
        return np.asarray(shapes)
    moved = GeoSeries(shapes, crs=crs).to_crs(_DEGREES).to_numpy()
    if not np.isfinite(shapely.get_coordinates(moved)).all():
        raise InputError(f"Some shapes lie where {crs.name} is not defined. {_ASSIGN}")
    west, _, east, _ = shapely.bounds(moved).T
    for row in np.flatnonzero(east - west > 180):  # GDAL, unlike pyproj, cuts a shape at 180.
        moved[row] = shapely.geometry.shape(transform_geom(crs.to_wkt(), "EPSG:4326", shapes[row]))
    return np.asarray(shapely.make_valid(moved))


@np.errstate(invalid="ignore")  # NaN coordinates get a message of their own.
def _layers(file: str | os.PathLike[str], name: str) -> list["GeoDataFrame"]:
    """Those that hold some geometry. A KML's folders are layers too."""
    import geopandas

    try:
        if name.lower().endswith("parquet"):
            layers = [geopandas.read_parquet(file)]
        else:
            listed = geopandas.list_layers(file).dropna(subset="geometry_type")
            layers = [geopandas.read_file(file, layer=layer) for layer in listed["name"]]
    except (OSError, RuntimeError, ValueError, shapely.errors.ShapelyError) as error:
        raise InputError(
            f"{name} cannot be read as shapes ({redact(str(error))}). "
            "Give a vector file such as GeoJSON, GeoPackage, a shapefile or GeoParquet."
        ) from None
    return [layer for layer in layers if _has_geometry(layer)] or [geopandas.GeoDataFrame()]


def _joined(first: "GeoDataFrame", others: Sequence["GeoDataFrame"]) -> "GeoDataFrame":
    import pandas

    if any(other.crs != first.crs for other in others):
        first, *others = (f.set_geometry(to_lon_lat(f), crs=_DEGREES) for f in (first, *others))
    return pandas.concat([first, *others], ignore_index=True)


def _has_geometry(features: "GeoDataFrame") -> bool:
    return bool(features.active_geometry_name) and features.count_coordinates().any()


def _checked(features: "GeoDataFrame", name: str) -> "GeoDataFrame":
    if not _has_geometry(features):
        raise InputError(f"{name} holds no geometry. Give at least one feature.")
    crs = features.crs
    if crs is None:
        raise InputError(f"{name} has no CRS. {_ASSIGN}")
    if not _maps_the_earth(crs):
        raise InputError(f"{name} is in {crs.name}, which is no map of the Earth. {_ASSIGN}")
    points = np.abs(shapely.get_coordinates(features.geometry.to_numpy()))
    if not np.isfinite(points).all():
        raise InputError(f"{name} has coordinates that are NaN or infinite. Remove those points.")
    if _in_degrees(crs) and (points > (540, 90.001)).any():
        raise InputError(
            f"{name} should be in degrees, but has latitudes beyond 90 or longitudes beyond 360. "
            f"{_ASSIGN}"
        )
    return features


def _maps_the_earth(crs: "CRS") -> bool:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        Transformer.from_crs(crs, _DEGREES)
    except ProjError:
        return False
    return crs.is_projected or crs.is_geographic


def _in_degrees(crs: "CRS") -> bool:
    return crs.is_geographic and crs.axis_info[0].unit_name.lower().startswith("degree")


def _wrapped(shape: shapely.Geometry) -> shapely.Geometry:
    """Some files count longitude from 0 to 360, or run on past 180."""
    pieces = [translate(shape, turn) & _WORLD for turn in (-360, 0, 360)]
    return shapely.union_all([p for p in pieces if p.area or not shape.area])
