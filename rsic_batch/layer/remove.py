"""Take scenes out of a layer."""

import os
import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.failures import read_failures
from rsic_batch.layer.imagery import could_be, is_in_place_of
from rsic_batch.layer.ledger import audit
from rsic_batch.layer.manifest import SceneRecord
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.writer import Revision, write_layer
from rsic_batch.scenes import Source, find_sources, hrefs
from rsic_batch.scenes.redaction import public_name
from rsic_batch.storage import Location, storage_errors

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Removal:
    scenes: list[str]  # As in the `scene` column.
    tiles: int  # The rows that they had.


def remove(layer: PathLike, scenes: PathLike | Sequence[PathLike]) -> Removal:
    """Drop scenes' rows, embeddings and failures from a layer. Their own files are not touched.

    A scene is named as for `caption`, or by its `scene` value or the end of that; it need not exist
    any more. If any name is not in the layer, nothing is removed.
    """
    opened = open_layer(layer)
    location, old = opened.location, opened.manifest
    with storage_errors("read", location):
        names = {s.source for s in old.scenes} | {f.scene for f in read_failures(location)}
    chosen: set[str] = set()
    for argument in [scenes] if isinstance(scenes, str | os.PathLike) else scenes:
        chosen |= _meant(os.fspath(argument), names, old.scenes, location)
    dropped = [scene for scene in old.scenes if scene.source in chosen]
    kept = [scene for scene in old.scenes if scene.source not in chosen]
    with storage_errors("read", location):
        receipts = audit(location, old.model_copy(update={"scenes": dropped})).finished.values()
    revision = Revision(old, old.model_copy(update={"scenes": kept}), dropped)
    with write_layer(location, revision) as writer:
        writer.forget_failures(chosen.__contains__)
    return Removal(sorted(chosen), sum(receipt.rows for receipt in receipts))


def _meant(
    argument: str, names: Collection[str], records: Sequence[SceneRecord], layer: Location
) -> set[str]:
    """By the first of these that finds any: name or folder, the files there now, end of a name."""
    if not argument.strip():
        raise InputError("A scene's name is empty. Name a scene as its `scene` column does.")
    exact = public_name(hrefs.normalise(argument)).rstrip("/")
    if exact in names:
        return {exact}
    inside = f"{exact}/", f"/vsizip/{exact}/", f"{exact}#"
    found = {name for name in names if name.startswith(inside)}
    with suppress(RsicError):
        for source in find_sources([argument]):
            if source.name not in found:
                found |= _same_scenes(source, names, records, layer)
    if found:
        return found
    ending = "/" + posixpath.normpath(argument).lstrip("/")
    found = {name for name in names if name.endswith(ending)}
    if len(found) > 1:
        one, other, *_ = sorted(found)
        raise InputError(f"{argument} could be {one} or {other}. Give its folder too.")
    if not found:
        raise InputError(
            f"{layer} has no scene {public_name(argument)}, so nothing was removed. "
            "Name a scene as its `scene` column does."
        )
    return found


def _same_scenes(
    source: Source, names: Collection[str], records: Sequence[SceneRecord], layer: Location
) -> set[str]:
    if by_name := {
        name for name in map(public_name, (source.name, *source.hrefs)) if name in names
    }:
        return by_name
    placed = {record.source for record in records if is_in_place_of(record, source, layer)}
    with suppress(RsicError):
        return placed or {r.source for r in records if r.content and could_be(r, source)}
    return set()
