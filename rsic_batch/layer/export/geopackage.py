"""A GeoPackage with a spatial index, and a style that QGIS applies when it opens the file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyproj import CRS

from rsic_batch.layer.export.formats import notes_of, write_with_gdal
from rsic_batch.layer.export.style import qgis_style

TABLE = "tiles"
_STYLES = "layer_styles"
# GDAL builds the spatial index in memory up to this size, and on disk after it.
_INDEX_MEMORY = {"OGR_GPKG_MAX_RAM_USAGE_RTREE": 16 * 2**20}


def write_geopackage(rows: pa.RecordBatchReader, file: Path, crs: CRS) -> None:
    names = [name.casefold() for name in rows.schema.names]
    # A layer holds only polygons, and any other rows come as one batch.
    first = list(islice(rows, 1))
    polygons = all(map(_are_polygons, first))
    styled = polygons and {"scene_class", "caption"} <= set(rows.schema.names)
    classes: set[str] = set()

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in chain(first, rows):
            if styled:
                classes.update(map(str, batch["scene_class"].unique().drop_null().to_pylist()))
            yield _as_multipolygons(batch) if polygons else batch

    pyogrio.set_gdal_config_options(_INDEX_MEMORY)
    write_with_gdal(
        pa.RecordBatchReader.from_batches(rows.schema, batches()),
        file,
        crs,
        driver="GPKG",
        layer=TABLE if "caption" in names else "features",
        layer_metadata=notes_of(rows.schema),
        geometry_type="MultiPolygon" if polygons else "Unknown",
        layer_options={"GEOMETRY_NAME": "geometry", "FID": "rsic_fid" if "fid" in names else "fid"},
        dataset_options={"VERSION": "1.3"},  # GDAL before 3.7 warns about later ones.
    )
    with closing(sqlite3.connect(file)) as database, database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name GLOB 'rtree_*'").fetchone():
            raise OSError("its spatial index was cut short. Check the free space.")
        if styled:
            _add_style(database, qgis_style(sorted(classes)))


def _are_polygons(batch: pa.RecordBatch) -> bool:
    kinds = shapely.GeometryType
    found = shapely.get_type_id(shapely.from_wkb(batch["geometry"]))
    return bool(np.isin(found, [kinds.MISSING, kinds.POLYGON, kinds.MULTIPOLYGON]).all())


def _as_multipolygons(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A table has one geometry type, and a tile across 180 degrees has two pieces."""
    pieces, rows = shapely.get_parts(shapely.from_wkb(batch["geometry"]), return_index=True)
    shapes = np.full(len(batch), None)
    if len(pieces):
        shapely.multipolygons(pieces, indices=rows, out=shapes)
    position = batch.schema.get_field_index("geometry")
    column = pa.array(shapely.to_wkb(shapes), pa.binary())
    return batch.set_column(position, batch.schema.field(position), column)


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
