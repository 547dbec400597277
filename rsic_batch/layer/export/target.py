"""Which files an export may write: never an input, a file in a layer, or someone's work.

A CSV has no room for a mark of its own, so each export's digest is kept instead: in its layer,
where it travels with the project, and in the user's state folder, where every layer finds it.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from rsic_batch.errors import InputError
from rsic_batch.layer.reader import refuse_inside_a_layer
from rsic_batch.storage import Location, is_url, locate, storage_errors

FILE_TYPES = (".parquet", ".gpkg", ".geojson", ".csv")
_EXPORTS = "_exports"
_OWN_ROWS = "_own_rows"

type Place = str | os.PathLike[str] | Location

_SQLITE_HEADER_BYTES = 100  # A GIS changes these by merely opening a GeoPackage.
_BLOCK_BYTES = 2**20


def check_target(
    file: Place,
    inputs: Iterable[object] = (),
    overwrite: bool = False,
    layer: Place | None = None,
) -> Location:
    """Refuse a file that cannot be written, or should not be, before any work is done.

    `inputs` are the command's arguments; those that name no file are ignored. Without `overwrite`,
    an existing file must be an unchanged export, made by this user or from `layer`. With no
    `layer` the rows are the user's own, perhaps corrected, so a layer's export never replaces them.
    """
    target = locate(file)
    if target.suffix not in FILE_TYPES:
        raise InputError(f"{target}: unknown file type. End its name in {', '.join(FILE_TYPES)}.")
    with storage_errors("write to", target):
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a folder. Name a file.")
        if any(_is_same(target, each) for each in inputs):
            raise InputError(f"{target} is an input, and would be lost. Name another file.")
        refuse_inside_a_layer(target)
        if not overwrite and target.info().size and not _is_unchanged_export(target, layer):
            raise InputError(
                f"{target} holds edits or data that an export did not write, and they would be "
                "lost. Choose another name, delete the file, or replace it with --overwrite."
            )
    return target


def record_export(file: Path, layer: Place | None) -> None:
    """Note that a local file is an export, so that a later one may replace it or a copy of it."""
    digest = _digest(locate(file))
    for folder in _record_folders(layer):
        with suppress(OSError):  # A layer may be read-only. With no record, the file is kept.
            (folder / digest).publish(b"")


def _is_unchanged_export(target: Location, layer: Place | None) -> bool:
    # An open GIS keeps a GeoPackage's saved edits in a log beside it.
    if Location(f"{target}-wal").info().size:
        return False
    digest = _digest(target)
    return any((f / digest).is_file() for f in (_state() / _EXPORTS, *_record_folders(layer)))


def _record_folders(layer: Place | None) -> list[Location]:
    return [_state() / _EXPORTS, locate(layer) / _EXPORTS] if layer else [_state() / _OWN_ROWS]


def _state() -> Location:
    return locate(user_state_path("rsic-batch"))


def _digest(file: Location) -> str:
    digest = hashlib.sha256()
    with file.filesystem.open_input_stream(file.path, compression=None) as stream:
        stream.read(_SQLITE_HEADER_BYTES if file.suffix == ".gpkg" else 0)
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _is_same(target: Location, given: object) -> bool:
    if not isinstance(given, str | os.PathLike | Location):
        return False
    if is_url(given) and not str(given).startswith("file://"):
        return str(given) == target.url
    try:  # By the file and not its name, which a link or another letter case would hide.
        return Path(locate(given).path).samefile(target.url)
    except (OSError, ValueError):
        return False
