"""The area of interest: read from any vector file, then laid over each scene's pixels."""

from pathlib import Path

import numpy as np
import shapely
from rasterio.warp import transform_geom

from rsic_batch.errors import InputError
from rsic_batch.scenes.footprints import footprints
from rsic_batch.scenes.grid import Boxes
from rsic_batch.scenes.placement import Placement
from rsic_batch.scenes.redaction import public_name, redact

_SIDE_PARTS = 200  # A straight side in one CRS is a curve in another.


def read_aoi(path: str | Path) -> shapely.Geometry:
    """All the features of a vector file as one geometry in longitude and latitude."""
    import geopandas  # Slow to import, and most runs have no area of interest.

    name = public_name(str(path))
    is_parquet = name.lower().endswith("parquet")
    try:
        frame = geopandas.read_parquet(path) if is_parquet else geopandas.read_file(path)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read as an area of interest ({redact(str(error))}). "
            "Give a vector file such as GeoJSON, GeoPackage, a shapefile or GeoParquet."
        ) from None
    shapes = frame.geometry.to_numpy() if isinstance(frame, geopandas.GeoDataFrame) else []
    area = shapely.union_all(shapely.make_valid(shapely.force_2d(shapes)))
    if area.is_empty:
        raise InputError(f"{name} holds no geometry. Give a file with at least one feature.")
    if frame.crs is None:
        raise InputError(f"{name} has no CRS. Assign one, for example with ogr2ogr -a_srs.")
    if frame.crs.is_geographic and np.abs(area.bounds[1::2]).max() > 90:
        raise InputError(
            f"{name} says that it is in degrees, but has latitudes beyond 90. "
            "Assign its true CRS, for example with ogr2ogr -a_srs."
        )
    # GDAL, unlike pyproj, cuts a shape where it crosses 180 degrees.
    moved = transform_geom(frame.crs.to_wkt(), "EPSG:4326", _densified(area))
    return shapely.make_valid(shapely.geometry.shape(moved))


def aoi_in_pixels(aoi: shapely.Geometry, placement: Placement, box: Boxes) -> shapely.Geometry:
    """The part of the area on a scene, as polygons in its columns and rows. It may be empty."""
    outline = footprints(placement, box[None])[0]
    # Only nearby places have a meaning in the scene's CRS. The margin covers the outline's chords.
    nearby = shapely.intersection(aoi, outline.buffer(outline.length / 1000))
    middle = (box[2] / 2, box[3] / 2)

    def to_pixels(points: np.ndarray) -> np.ndarray:
        pixels = placement.to_pixels(points[:, 0], points[:, 1], near=middle)
        return np.asarray(pixels)

    if nearby.is_empty:
        return nearby
    moved = shapely.transform(_densified(nearby), to_pixels)
    if not np.isfinite(shapely.get_coordinates(moved)).all():  # The margin left the Earth's disc.
        moved = shapely.transform(_densified(aoi & outline.buffer(-1e-3)), to_pixels)
    parts = shapely.get_parts(shapely.make_valid(moved))
    # Points and lines get a width, so that one on the edge between two tiles still selects them.
    parts = [part if part.area else part.buffer(0.5, quad_segs=1) for part in parts]
    return shapely.union_all(parts) & shapely.box(*box)


def _densified(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.segmentize(shape, shape.length / _SIDE_PARTS) if shape.length else shape
