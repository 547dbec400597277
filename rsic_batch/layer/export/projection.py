"""Move rows into the CRS that a user asks for."""

from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from rsic_batch.errors import InputError
from rsic_batch.layer.schema import BBOX_FIELDS

LONGITUDE_LATITUDE = CRS("OGC:CRS84")


def parse_crs(text: str | int | CRS) -> CRS:
    advice = "Give a map CRS, such as EPSG:32611."
    try:
        crs = CRS.from_user_input(text)
        Transformer.from_crs(LONGITUDE_LATITUDE, crs)
    except ProjError as error:
        raise InputError(f"{text} is not a known CRS of the Earth. {advice}") from error
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"{text} is a {crs.type_name}. {advice}")
    return crs


def is_longitude_latitude(crs: CRS) -> bool:
    return crs.equals(LONGITUDE_LATITUDE, ignore_axis_order=True)


def reproject(rows: pa.Table, crs: CRS, source: CRS = LONGITUDE_LATITUDE) -> pa.Table:
    if crs.equals(source, ignore_axis_order=True):
        return rows
    transformer = Transformer.from_crs(source, crs, always_xy=True)
    shapes = shapely.from_wkb(rows["geometry"])
    shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"Some tiles lie where {crs.name} is not defined. Choose a wider CRS.")
    moved = with_shapes({name: rows[name] for name in attributes(rows.schema)}, shapes)
    return moved.select(rows.column_names).cast(rows.schema)


def attributes(schema: pa.Schema) -> list[str]:
    """The names of all columns but the geometry and its bounding box."""
    return [f.name for f in schema if f.name != "geometry" and not pa.types.is_struct(f.type)]


def with_shapes(columns: dict[str, Any], shapes: NDArray[np.object_]) -> pa.Table:
    """Adds `geometry`, and `bbox` unless the user has a column of that name."""
    bounds = np.ascontiguousarray(shapely.bounds(shapes).T)
    box = pa.StructArray.from_arrays(list(bounds), BBOX_FIELDS, mask=pa.array(np.isnan(bounds[0])))
    geometry = pa.array(shapely.to_wkb(shapes), pa.binary())
    return pa.table(columns | {"geometry": geometry, "bbox": columns.get("bbox", box)})
