"""The columns of a layer, and the GeoParquet metadata that describes them."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

BBOX_FIELDS = ("xmin", "ymin", "xmax", "ymax")
# Text with few distinct values, which is stored as a dictionary.
REPEATING = [
    "scene",
    "bands",
    "caption",
    "scene_class",
    "tags",
    "neighbour_id",
    "neighbour_caption",
]


def _column(name: str, kind: pa.DataType, meaning: str) -> pa.Field:
    return pa.field(name, kind, metadata={"description": meaning})


SCHEMA = pa.schema(
    [
        _column("tile_id", pa.string(), "Stable across runs, engines and worker counts"),
        _column("scene", pa.string(), "The source, without credentials or signed query"),
        _column("acquired", pa.timestamp("us", "UTC"), "When the scene was taken, where known"),
        _column("col_off", pa.int32(), "First source column that the model saw"),
        _column("row_off", pa.int32(), "First source row that the model saw"),
        _column("width", pa.int32(), "Source columns that the model saw"),
        _column("height", pa.int32(), "Source rows that the model saw"),
        _column("bands", pa.string(), "Source bands that the model saw, as --bands takes them"),
        _column("gsd_m", pa.float64(), "Metres on the ground per model pixel"),
        _column("valid_fraction", pa.float64(), "Share of the tile that holds data"),
        _column("caption", pa.string(), "What the tile shows"),
        _column("confidence", pa.float32(), "0 to 1, higher when more often right"),
        _column("scene_class", pa.string(), "Land-use class, where the model has classes"),
        _column("tags", pa.string(), "The things in the tile, likeliest first, joined by ;"),
        _column("tag_probabilities", pa.string(), "The probability of each of those, joined by ;"),
        _column("neighbour_id", pa.string(), "The retrieved example that guided the caption"),
        _column("neighbour_caption", pa.string(), "That example's caption"),
        _column("similarity", pa.float32(), "Cosine similarity of the tile and that example"),
        _column("unfamiliar", pa.bool_(), "Unlike the training imagery, in look or pixel size"),
        _column("geometry", pa.binary(), "The footprint in longitude and latitude, as WKB"),
        _column(
            "bbox",
            pa.struct([(name, pa.float64()) for name in BBOX_FIELDS]),
            "The footprint's bounding box",
        ),
    ]
)


@cache
def geo_schema() -> pa.Schema:
    """`SCHEMA` with its GeoParquet 1.1 metadata, which is the same in every part."""
    from pyproj import CRS  # Slow to import, and only writers need it.

    geometry = {
        "encoding": "WKB",
        "geometry_types": [],  # Polygons, but a tile across 180 degrees is a multipolygon.
        "crs": CRS("OGC:CRS84").to_json_dict(),
        "covering": {"bbox": {name: ["bbox", name] for name in BBOX_FIELDS}},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": geometry}}
    return SCHEMA.with_metadata({"geo": json.dumps(geo)})


def layer_table(columns: Mapping[str, Any], footprints: NDArray[np.object_]) -> pa.Table:
    """Rows of a layer, from shapely footprints in degrees. A column that is not given is null."""
    nulls = {column.name: pa.nulls(len(footprints), column.type) for column in SCHEMA}
    bounds = np.ascontiguousarray(shapely.bounds(footprints).T)
    geometry = {
        "geometry": shapely.to_wkb(footprints),
        "bbox": pa.StructArray.from_arrays(list(bounds), BBOX_FIELDS),
    }
    return pa.Table.from_pydict({**nulls, **columns, **geometry}, schema=geo_schema())
