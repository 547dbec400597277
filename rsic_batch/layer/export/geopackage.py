"""A GeoPackage with a spatial index, and a style that QGIS applies when it opens the file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyogrio
import shapely
from pyproj import CRS

from rsic_batch.layer.export.formats import write_with_gdal
from rsic_batch.layer.export.style import qgis_style

TABLE = "tiles"
_STYLES = "layer_styles"
_STAMP = "'Exported by rsic-batch at ' || last_change"
# GDAL builds the spatial index in memory up to this size, and on disk after it.
_INDEX_MEMORY = {"OGR_GPKG_MAX_RAM_USAGE_RTREE": 16 * 2**20}


def write_geopackage(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    classes: set[str] = set()

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows:
            classes.update(batch["scene_class"].unique().drop_null().to_pylist())
            yield _as_multipolygons(batch)

    pyogrio.set_gdal_config_options(_INDEX_MEMORY)
    write_with_gdal(
        pa.RecordBatchReader.from_batches(rows.schema, batches()),
        file,
        crs,
        driver="GPKG",
        layer=TABLE,
        layer_metadata={k.decode(): v.decode() for k, v in (rows.schema.metadata or {}).items()},
        geometry_type="MultiPolygon",
        layer_options={"GEOMETRY_NAME": "geometry"},
        dataset_options={"VERSION": "1.3"},  # GDAL before 3.7 warns about later ones.
    )
    with closing(sqlite3.connect(file)) as database, database:
        _add_style(database, qgis_style(sorted(classes)))
        database.execute(f"UPDATE gpkg_contents SET description = {_STAMP}")


def holds_other_work(file: Path) -> bool:
    """False only for an earlier export that nobody has edited or added to since."""
    if not file.stat().st_size:
        return False
    changed = f"SELECT 1 FROM gpkg_contents WHERE description IS NOT {_STAMP}"
    restyled = f"SELECT 1 FROM {_STYLES} WHERE id > 1 OR styleSLD IS NOT NULL"
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            return bool(database.execute(f"{changed} UNION {restyled}").fetchone())
    except sqlite3.DatabaseError:
        return True


def _as_multipolygons(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A table has one geometry type, and a tile across 180 degrees has two pieces."""
    pieces, tiles = shapely.get_parts(shapely.from_wkb(batch["geometry"]), return_index=True)
    footprints = pa.array(shapely.to_wkb(shapely.multipolygons(pieces, indices=tiles)), pa.binary())
    position = batch.schema.get_field_index("geometry")
    return batch.set_column(position, batch.schema.field(position), footprints)


def _add_style(database: sqlite3.Connection, style: str) -> None:
    database.execute(
        f"""CREATE TABLE {_STYLES} (
            id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
            f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT, f_geometry_column TEXT,
            styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
            owner TEXT, ui TEXT, update_time DATETIME)"""
    )
    database.execute(
        f"""INSERT INTO {_STYLES} (f_table_catalog, f_table_schema, f_table_name,
            f_geometry_column, styleName, styleQML, useAsDefault)
            VALUES ('', '', ?, 'geometry', 'Captions by class', ?, 1)""",
        (TABLE, style),
    )
