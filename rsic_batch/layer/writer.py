"""The driver's side of a layer: its manifest, ledger and failures. Workers write the parts."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.changes import existing_manifest
from rsic_batch.layer.failures import FAILURES, Failure, read_failures, write_failures
from rsic_batch.layer.ledger import LEDGER, Audit, audit, write_ledger
from rsic_batch.layer.lock import hold_lock
from rsic_batch.layer.manifest import Manifest, SceneRecord
from rsic_batch.layer.parts import (
    EMBEDDINGS,
    PLACEHOLDER,
    Part,
    Receipt,
    write_placeholder,
)
from rsic_batch.layer.reader import INDEX, part_files
from rsic_batch.layer.status import Status, tally
from rsic_batch.layer.text_map import TEXT_MAP, read_text_map
from rsic_batch.storage import TEMPORARY_PREFIX, Location, mapper, storage_errors

_SAVE_EVERY_S = 30


@dataclass(frozen=True)
class Revision:
    """A change to a layer's manifest."""

    base: Manifest | None  # What it was worked out from. None for a new layer.
    manifest: Manifest
    dropped: Sequence[SceneRecord] = ()  # Their parts go.
    overwrite: bool = False  # Every part goes.
    text_map: bytes | None = None  # The model's, where the model is at hand.


@contextmanager
def write_layer(layer: Location, revision: Revision) -> Iterator["LayerWriter"]:
    """Create or resume a layer, under its lock, with the revision's manifest."""
    with ExitStack() as stack:
        with storage_errors("write to", layer):
            existing_manifest(layer)  # Not even a lock goes into a folder that is someone else's.
            check_lock = stack.enter_context(hold_lock(layer))
            _revise(layer, revision)
            writer = LayerWriter(layer, revision.manifest, check_lock)
        try:
            yield writer
        except BaseException:
            with suppress(RsicError):  # The disk may be what failed. An audit finds the parts.
                writer.save()
            raise
        writer.save()


def _revise(layer: Location, revision: Revision) -> None:
    """Parts go before their scenes do, so that a kill leaves work pending and no stray rows."""
    old = existing_manifest(layer)
    if old and revision.overwrite:
        _clear(layer)
    elif old != revision.base:
        raise InputError(f"Another run changed {layer} while this one was planning. Run it again.")
    if revision.dropped:
        (layer / INDEX).delete()
    for scene in revision.dropped:
        for name in scene.part_names():
            Part(layer, name).delete()
    if revision.manifest != old:
        revision.manifest.write(layer)
    if revision.text_map and not read_text_map(layer, revision.manifest.model):
        (layer / TEXT_MAP).publish(revision.text_map)


def _clear(layer: Location) -> None:
    """Delete a layer's own files and no others. The manifest stays until it is replaced."""
    parts = [file.base_name for name, file in part_files(layer).items() if name.startswith("part-")]
    for name in (LEDGER, FAILURES, INDEX, TEXT_MAP, *parts, EMBEDDINGS):
        (layer / name).delete()


class LayerWriter:
    def __init__(self, layer: Location, manifest: Manifest, check_lock: Callable[[], None]) -> None:
        self.location = layer
        self._manifest = manifest
        self._check_lock = check_lock
        found = audit(layer, manifest)
        self.finished = found.finished
        self._unexpected = found.unexpected
        self._has_rows = any(receipt.rows for receipt in self.finished.values())

        planned = manifest.part_names()
        self._failures = {f.key: f for f in read_failures(layer) if not f.part or f.part in planned}
        for name in found.damaged:
            Part(layer, name).file.delete()
        self._sweep()
        self._refresh_stale_rows()
        if not self._has_rows:
            write_placeholder(layer)
        self._saved_at = time.monotonic()

    def record(self, name: str, receipt: Receipt) -> None:
        self.finished[name] = receipt
        self._failures.pop(name, None)
        self._has_rows |= receipt.rows > 0
        self._save_now_and_then()

    def record_failure(self, failure: Failure) -> None:
        self._failures[failure.key] = failure
        self._save_now_and_then()

    def forget_failures(self, of_scene: Callable[[str], bool]) -> None:
        """Those of scenes that could not be planned, by their names."""
        self._failures = {
            k: f for k, f in self._failures.items() if f.part or not of_scene(f.scene)
        }

    def status(self) -> Status:
        found = Audit(self.finished, unexpected=self._unexpected)
        return tally(self.location, self._manifest, found, self._failures.values())

    def save(self) -> None:
        self._check_lock()
        unsolved = [f for f in self._failures.values() if f.part not in self.finished]
        with storage_errors("write to", self.location, RsicError):
            write_ledger(self.location, self.finished)
            write_failures(self.location, unsolved)
            if self._has_rows:
                (self.location / PLACEHOLDER).delete()
        self._saved_at = time.monotonic()

    def _save_now_and_then(self) -> None:
        self._check_lock()
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def _refresh_stale_rows(self) -> None:
        """Other tools read the parts alone, so each must have every column and today's path."""
        scenes = self._manifest.scenes
        stale = {
            name: {"scene": scene.source, "acquired": scene.acquired}
            | ({"bands": ",".join(map(str, scene.reading.bands))} if scene.reading else {})
            for scene in scenes
            if scene.stale_rows
            for name in scene.part_names()
            if name in self.finished and self.finished[name].rows
        }
        with mapper(remote=not self.location.is_local) as each:
            parts = [Part(self.location, name) for name in stale]
            self.finished |= zip(stale, each(Part.rewrite, parts, stale.values()), strict=True)
        if any(scene.stale_rows for scene in scenes):
            fresh = [scene.model_copy(update={"stale_rows": False}) for scene in scenes]
            self._manifest = self._manifest.model_copy(update={"scenes": fresh})
            self._manifest.write(self.location)

    def _sweep(self) -> None:
        """Remove what a killed writer left half-written. In a bucket, that is nothing."""
        if self.location.is_local:
            for folder in (self.location, self.location / EMBEDDINGS):
                for file in Path(folder.path).glob(f"{TEMPORARY_PREFIX}*"):
                    file.unlink(missing_ok=True)
