"""GeoParquet, GeoJSON and CSV, each written a batch at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyogrio
import shapely
from pyarrow import csv
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rsic_batch.layer.export.projection import attributes, is_longitude_latitude
from rsic_batch.layer.schema import REPEATING, geo_schema


def write_geoparquet(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    geo = json.loads(geo_schema().metadata[b"geo"])
    geo["columns"]["geometry"]["crs"] = crs.to_json_dict()
    if "bbox" in attributes(rows.schema):
        del geo["columns"]["geometry"]["covering"]
    schema = rows.schema.with_metadata({**(rows.schema.metadata or {}), "geo": json.dumps(geo)})
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=REPEATING) as writer:
        for batch in rows:
            writer.write_batch(batch)


def write_geojson(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    # RFC 7946 allows only longitude and latitude. Any other CRS needs the older dialect.
    standard = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    options = standard if is_longitude_latitude(crs) else {}
    if notes := notes_of(rows.schema):  # GDAL would write an empty object as a stray comma.
        options["FOREIGN_MEMBERS_COLLECTION"] = json.dumps(notes)
    write_with_gdal(rows, file, crs, driver="GeoJSON", layer_options=options)


def notes_of(schema: pa.Schema) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in (schema.metadata or {}).items()}


def write_with_gdal(rows: pa.RecordBatchReader, file: Path, crs: CRS, **options: Any) -> None:
    schema = pa.schema([rows.schema.field(n) for n in (*attributes(rows.schema), "geometry")])
    count = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            count += len(batch)
            yield batch.select(schema.names)

    flat = pa.RecordBatchReader.from_batches(schema, batches())
    options = {"geometry_type": "Unknown", **options}
    name = "EPSG:4326" if is_longitude_latitude(crs) else crs.to_wkt()
    pyogrio.write_arrow(flat, file, geometry_name="geometry", crs=name, **options)
    # Nothing reports a write that fails as GDAL closes the file, so it is read back.
    try:
        whole = pyogrio.read_info(file, force_feature_count=True)["features"] == count
    except (DataSourceError, DataLayerError):
        whole = False
    if not whole:
        raise OSError("it was cut short. Check the free space.")


def write_csv(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    header = _for_spreadsheet(pa.RecordBatch.from_pylist([], rows.schema), crs).schema
    with csv.CSVWriter(file, header) as writer:
        for batch in rows:
            writer.write_batch(_for_spreadsheet(batch, crs))


def _for_spreadsheet(batch: pa.RecordBatch, crs: CRS) -> pa.RecordBatch:
    columns = {
        name: _never_a_formula(batch[name]) if batch[name].type == pa.string() else batch[name]
        for name in attributes(batch.schema)
    }
    shapes = shapely.from_wkb(batch["geometry"])
    inside = shapely.bounds(shapely.point_on_surface(shapes))  # NaN where there is no shape.
    x, y = ("longitude", "latitude") if crs.is_geographic else ("x", "y")
    place = {
        x: pa.array(inside[:, 0], mask=np.isnan(inside[:, 0])),
        y: pa.array(inside[:, 1], mask=np.isnan(inside[:, 1])),
        "WKT": pa.array(shapely.to_wkt(shapes, rounding_precision=9), pa.string()),
    }
    columns |= {name: values for name, values in place.items() if name not in columns}
    names = _never_a_formula(pa.array(list(columns))).to_pylist()
    return pa.record_batch(list(columns.values()), names)


def _never_a_formula(texts: pa.Array) -> pa.Array:
    """Spreadsheets run a cell that starts with one of these, quoted or not."""
    return pc.replace_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
