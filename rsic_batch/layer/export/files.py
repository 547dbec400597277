"""Choose the format, and publish the file whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.export.formats import write_csv, write_geojson, write_geoparquet
from rsic_batch.layer.export.geopackage import holds_other_work, write_geopackage
from rsic_batch.layer.export.order import sorted_batches
from rsic_batch.layer.export.projection import LONGITUDE_LATITUDE, parse_crs, reproject
from rsic_batch.layer.manifest import MANIFEST
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.schema import SCHEMA
from rsic_batch.layer.stream import provenance
from rsic_batch.storage import TEMPORARY_PREFIX, Location, locate, storage_errors

_WRITERS = {
    ".parquet": write_geoparquet,
    ".gpkg": write_geopackage,
    ".geojson": write_geojson,
    ".csv": write_csv,
}
FILE_TYPES = tuple(_WRITERS)

Place = str | os.PathLike[str] | Location


def export(layer: Place, file: Place, to_crs: str | None = None) -> int:
    """Write a whole layer to a .parquet, .gpkg, .geojson or .csv file. Returns its tile count.

    Rows are streamed, near ones together, so memory does not grow with the layer.
    """
    crs = parse_crs(to_crs) if to_crs else LONGITUDE_LATITUDE
    opened = open_layer(layer)
    batches = sorted_batches(opened.parts)
    return write_rows(batches, SCHEMA.with_metadata(provenance(opened)), file, crs)


def check_target(file: Place) -> Location:
    """Refuse a file that cannot be written, or should not be, before any work is done."""
    target = locate(file)
    if target.suffix not in _WRITERS:
        raise InputError(f"{target}: unknown file type. End its name in {', '.join(FILE_TYPES)}.")
    with storage_errors("write to", target):
        is_folder = target.exists() and not target.is_file()
        in_layer = (target.parent / MANIFEST).is_file()
    if is_folder:
        raise InputError(f"{target} is a folder. Name a file.")
    if in_layer and target.suffix == ".parquet":
        raise InputError(
            f"{target} is inside a layer, where readers would count its rows twice. "
            "Write it to another folder."
        )
    is_local_package = target.suffix == ".gpkg" and target.is_local and target.is_file()
    if is_local_package and holds_other_work(Path(target.path)):
        raise InputError(
            f"{target} holds edits or data that an export did not write, and they would be lost. "
            "Choose another name, or delete the file."
        )
    return target


def write_rows(
    batches: Iterable[pa.Table], schema: pa.Schema, file: Place, crs: CRS = LONGITUDE_LATITUDE
) -> int:
    """Write rows in the order given. They may have more columns than a layer does."""
    target = check_target(file)
    count = 0
    stopped: list[BaseException] = []

    def projected() -> Iterable[pa.RecordBatch]:
        nonlocal count
        try:
            for batch in batches:
                count += len(batch)
                yield from reproject(batch, crs).to_batches()
        except (RsicError, KeyboardInterrupt) as error:
            stopped.append(error)  # Raised from here, GDAL would replace it with its own.

    try:
        with _scratch_folder(target) as scratch:
            draft = Path(scratch, target.name)
            rows = pa.RecordBatchReader.from_batches(schema, projected())
            _WRITERS[target.suffix](rows, draft, crs)
            if stopped:
                raise stopped[0]
            if target.is_local:
                draft.replace(target.path)
            else:
                target.publish(draft)
    except (OSError, DataSourceError, DataLayerError) as error:
        raise RsicError(f"Cannot write {target}: {error}") from error
    return count


def _scratch_folder(target: Location) -> TemporaryDirectory[str]:
    """Beside a local target, so that publishing is a rename."""
    if not target.is_local:
        return TemporaryDirectory()
    folder = Path(target.path).parent
    folder.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=folder)
