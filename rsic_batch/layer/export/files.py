"""Publish rows as a file, whole or not at all."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from rsic_batch.errors import RsicError
from rsic_batch.layer.export.formats import write_csv, write_geojson, write_geoparquet
from rsic_batch.layer.export.geopackage import write_geopackage
from rsic_batch.layer.export.projection import LONGITUDE_LATITUDE
from rsic_batch.layer.export.target import Place, check_target, record_export
from rsic_batch.storage import TEMPORARY_PREFIX, Location

_WRITERS = {
    ".parquet": write_geoparquet,
    ".gpkg": write_geopackage,
    ".geojson": write_geojson,
    ".csv": write_csv,
}
_SCRATCH_PREFIX = f"{TEMPORARY_PREFIX}rsic-export-"
_SQLITE_LOGS = ("-wal", "-shm", "-journal")


def write_rows(
    batches: Iterable[pa.Table],
    schema: pa.Schema,
    file: Place,
    crs: CRS = LONGITUDE_LATITUDE,
    *,
    overwrite: bool = False,
    layer: Place | None = None,
) -> int:
    """Write rows in the order given, and return their count.

    They need a `geometry` column of WKB in `crs`. `overwrite` and `layer` are as in `check_target`.
    """
    target = check_target(file, overwrite=overwrite, layer=layer)
    count = 0
    stopped: list[BaseException] = []

    def counted() -> Iterable[pa.RecordBatch]:
        nonlocal count
        try:
            for batch in batches:
                count += len(batch)
                yield from batch.to_batches()
        except (RsicError, KeyboardInterrupt) as error:
            stopped.append(error)  # Raised from here, GDAL would replace it with its own.

    try:
        before = target.info().mtime_ns
        with _scratch_folder(target) as scratch:
            draft = scratch / target.name
            _WRITERS[target.suffix](
                pa.RecordBatchReader.from_batches(schema, counted()), draft, crs
            )
            if stopped:
                raise stopped[0]
            record_export(draft, layer)
            if target.info().mtime_ns != before:  # Someone saved it meanwhile.
                check_target(target, overwrite=overwrite, layer=layer)
            _publish(draft, target)
    except (OSError, DataSourceError, DataLayerError, sqlite3.Error) as error:
        raise RsicError(f"Cannot write {target}: {error}") from error
    return count


def _publish(draft: Path, target: Location) -> None:
    if not target.is_local:
        target.publish(draft)
        return
    with draft.open("r+b") as file:
        os.fsync(file)  # A network disk may say only now that it is full.
    if target.suffix == ".gpkg":  # SQLite would replay the old file's log onto the new one.
        for log in _SQLITE_LOGS:
            Path(target.path + log).unlink(missing_ok=True)
    draft.replace(target.path)


@contextmanager
def _scratch_folder(target: Location) -> Iterator[Path]:
    """Beside a local target, so that publishing is a rename. It is locked while it is in use."""
    parent = Path(target.path).parent if target.is_local else Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for abandoned in (drafts.parent for drafts in parent.glob(f"{_SCRATCH_PREFIX}*/drafts")):
        with suppress(OSError):  # Including the Timeout of a lock whose export still runs.
            FileLock(abandoned / "lock").acquire(blocking=False).lock.release()
            shutil.rmtree(abandoned)
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=parent))
    try:
        with FileLock(folder / "lock"):
            (folder / "drafts").mkdir()  # Only now can another export see it.
            yield folder / "drafts"
    finally:
        shutil.rmtree(folder, ignore_errors=True)
