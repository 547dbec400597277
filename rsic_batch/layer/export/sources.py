"""What can be exported: a whole layer, the rows of a GeoDataFrame, or bare shapes."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
from pyproj import CRS

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.export.files import write_rows
from rsic_batch.layer.export.frames import frame_table
from rsic_batch.layer.export.order import sorted_batches
from rsic_batch.layer.export.projection import LONGITUDE_LATITUDE, parse_crs, reproject
from rsic_batch.layer.export.target import Place
from rsic_batch.layer.gaps import Gaps, find_gaps
from rsic_batch.layer.reader import Layer, open_layer
from rsic_batch.layer.schema import SCHEMA
from rsic_batch.storage import Location, locate

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from rsic_batch.scenes.features import Shapes


def export(
    layer: "Place | Shapes",
    file: Place,
    to_crs: str | int | CRS | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Write a layer or a GeoDataFrame as .parquet, .gpkg, .geojson or .csv. Returns the row count.

    A GeoSeries, or shapely geometries in degrees, are written with no other column.
    `to_crs` defaults to longitude and latitude, or to a GeoDataFrame's own CRS. Only an unchanged
    export is replaced, unless `overwrite`. From an unfinished or damaged layer, the tiles that it
    has are written, and then `RsicError` says what is missing.
    """
    crs = parse_crs(to_crs) if to_crs else None
    if not isinstance(layer, str | os.PathLike | Location):
        from rsic_batch.scenes.features import read_features  # A layer's export needs no rasterio.

        frame = layer if hasattr(layer, "columns") else read_features(layer)
        return write_frame(frame, file, crs, overwrite=overwrite)
    opened = open_layer(layer)
    count, gaps = write_layer_file(opened, file, crs or LONGITUDE_LATITUDE, overwrite=overwrite)
    if gaps.incomplete:
        raise RsicError(f"{gaps.note}\nWrote the other {count:,} tiles to {file}")
    gaps.warn()
    return count


def write_layer_file(
    layer: Layer, file: Place, crs: CRS = LONGITUDE_LATITUDE, *, overwrite: bool = False
) -> tuple[int, Gaps]:
    """Write the tiles that a layer has. Returns their count, and what is missing.

    Rows are streamed, near ones together, so memory does not grow with the layer.
    """
    gaps = Gaps()

    def batches() -> Iterator[pa.Table]:
        nonlocal gaps
        unreadable: list[str] = []
        for batch in sorted_batches(layer.parts, unreadable):
            yield reproject(batch, crs)
        gaps = find_gaps(layer, unreadable)
        if gaps.lost and not overwrite and locate(file).info().size:
            raise RsicError(
                f"{gaps.note}\n{file} may hold the only copy of them, so it is left as it is. "
                "Choose another name, or replace it with --overwrite."
            )

    schema = SCHEMA.with_metadata(layer.provenance)
    count = write_rows(batches(), schema, file, crs, overwrite=overwrite, layer=layer.location)
    return count, gaps


def write_frame(
    frame: "GeoDataFrame",
    file: Place,
    crs: CRS | None = None,
    *,
    overwrite: bool = False,
    layer: Place | None = None,
) -> int:
    """Write any columns and shapes, in `crs` or their own. GeoJSON's own is always degrees."""
    if not getattr(frame, "active_geometry_name", None):
        raise InputError(
            f"A {type(frame).__name__} with no geometry column cannot be exported. "
            "Give a layer's folder, or a GeoDataFrame."
        )
    if frame.crs is None:
        raise InputError("The GeoDataFrame has no CRS. Give it one with set_crs.")
    crs = crs or (LONGITUDE_LATITUDE if locate(file).suffix == ".geojson" else frame.crs)
    rows = reproject(frame_table(frame), crs, parse_crs(frame.crs))
    return write_rows([rows], rows.schema, file, crs, overwrite=overwrite, layer=layer)
