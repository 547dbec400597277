"""Move rows from longitude and latitude into the CRS that a user asks for."""

import numpy as np
import pyarrow as pa
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from rsic_batch.errors import InputError
from rsic_batch.layer.schema import layer_table

LONGITUDE_LATITUDE = CRS("OGC:CRS84")


def parse_crs(text: str) -> CRS:
    advice = "Give a map CRS, such as EPSG:32611."
    try:
        crs = CRS.from_user_input(text)
        Transformer.from_crs(LONGITUDE_LATITUDE, crs)
    except ProjError as error:
        raise InputError(f"--to-crs {text} is not a known CRS of the Earth. {advice}") from error
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"--to-crs {text} is a {crs.type_name}. {advice}")
    return crs


def is_longitude_latitude(crs: CRS) -> bool:
    return crs.equals(LONGITUDE_LATITUDE, ignore_axis_order=True)


def reproject(rows: pa.Table, crs: CRS) -> pa.Table:
    if is_longitude_latitude(crs):
        return rows
    transformer = Transformer.from_crs(LONGITUDE_LATITUDE, crs, always_xy=True)
    footprints = shapely.from_wkb(rows["geometry"])
    footprints = shapely.transform(footprints, transformer.transform, interleaved=False)
    if not np.isfinite(shapely.get_coordinates(footprints)).all():
        raise InputError(f"Some tiles lie where {crs.name} is not defined. Choose a wider CRS.")
    return layer_table({name: rows[name] for name in rows.column_names}, footprints)
