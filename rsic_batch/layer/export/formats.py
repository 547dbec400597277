"""GeoParquet, GeoJSON and CSV, each written a batch at a time."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyogrio
import shapely
from pyarrow import csv
from pyproj import CRS

from rsic_batch.layer.export.projection import is_longitude_latitude
from rsic_batch.layer.schema import REPEATING, geo_schema


def write_geoparquet(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    geo = json.loads(geo_schema().metadata[b"geo"])
    geo["columns"]["geometry"]["crs"] = crs.to_json_dict()
    schema = rows.schema.with_metadata({**(rows.schema.metadata or {}), "geo": json.dumps(geo)})
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=REPEATING) as writer:
        for batch in rows:
            writer.write_batch(batch)


def write_geojson(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    # RFC 7946 allows only longitude and latitude. Any other CRS needs the older dialect.
    standard = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    options = standard if is_longitude_latitude(crs) else {}
    write_with_gdal(rows, file, crs, driver="GeoJSON", layer_options=options)


def write_with_gdal(rows: pa.RecordBatchReader, file: Path, crs: CRS, **options: Any) -> None:
    schema = rows.schema.remove(rows.schema.get_field_index("bbox"))
    flat = pa.RecordBatchReader.from_batches(schema, (batch.select(schema.names) for batch in rows))
    options = {"geometry_type": "Unknown", **options}
    name = "EPSG:4326" if is_longitude_latitude(crs) else crs.to_wkt()
    pyogrio.write_arrow(flat, file, geometry_name="geometry", crs=name, **options)


def write_csv(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    header = _for_spreadsheet(pa.RecordBatch.from_pylist([], rows.schema), crs).schema
    with csv.CSVWriter(file, header) as writer:
        for batch in rows:
            writer.write_batch(_for_spreadsheet(batch, crs))


def _for_spreadsheet(batch: pa.RecordBatch, crs: CRS) -> pa.RecordBatch:
    columns = {
        name: _never_a_formula(batch[name]) if batch[name].type == pa.string() else batch[name]
        for name in batch.schema.names
        if name not in ("geometry", "bbox")
    }
    footprints = shapely.from_wkb(batch["geometry"])
    inside = shapely.get_coordinates(shapely.point_on_surface(footprints))
    x, y = ("longitude", "latitude") if crs.is_geographic else ("x", "y")
    text = pa.array(shapely.to_wkt(footprints, rounding_precision=9), pa.string())
    return pa.record_batch(columns | {x: inside[:, 0], y: inside[:, 1], "WKT": text})


def _never_a_formula(texts: pa.Array) -> pa.Array:
    """Spreadsheets run a cell that starts with one of these, quoted or not."""
    return pc.replace_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
