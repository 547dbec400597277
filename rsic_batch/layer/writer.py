"""The driver's side of a layer: its manifest, ledger and failures. Workers write the parts."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rsic_batch.errors import RsicError
from rsic_batch.layer.changes import existing_manifest, refuse_changes
from rsic_batch.layer.failures import FAILURES, Failure, read_failures, write_failures
from rsic_batch.layer.ledger import LEDGER, Audit, audit, write_ledger
from rsic_batch.layer.lock import hold_lock
from rsic_batch.layer.manifest import Manifest
from rsic_batch.layer.parts import (
    EMBEDDINGS,
    PLACEHOLDER,
    Part,
    Receipt,
    part_name,
    write_placeholder,
)
from rsic_batch.layer.reader import INDEX, part_files
from rsic_batch.layer.status import Status, tally
from rsic_batch.storage import TEMPORARY_PREFIX, Location, storage_errors

_SAVE_EVERY_S = 30


@contextmanager
def write_layer(layer: Location, wanted: Manifest, overwrite: bool) -> Iterator["LayerWriter"]:
    """Create or resume a layer, under its lock, with the scenes of `wanted` added to it."""
    with ExitStack() as stack:
        with storage_errors("write to", layer):
            existing_manifest(layer)  # Not even a lock goes into a folder that is someone else's.
            check_lock = stack.enter_context(hold_lock(layer))
            writer = LayerWriter(layer, _prepare(layer, wanted, overwrite), check_lock)
        try:
            yield writer
        except BaseException:
            with suppress(RsicError):  # The disk may be what failed. An audit finds the parts.
                writer.save()
            raise
        writer.save()


def _prepare(layer: Location, wanted: Manifest, overwrite: bool) -> Manifest:
    old = existing_manifest(layer)
    if old and overwrite:
        _clear(layer)
    elif old:
        refuse_changes(layer, old, wanted)
        scenes = {scene.id: scene for scene in old.scenes}
        for scene in wanted.scenes:
            known = scenes.get(scene.id)
            if known and known.fingerprint != scene.fingerprint:
                for unit in known.units:
                    Part(layer, part_name(known.id, unit)).embeddings_file.delete()
            scenes[scene.id] = scene
        wanted = wanted.model_copy(update={"scenes": list(scenes.values())})
    if wanted != old:
        wanted.write(layer)
    return wanted


def _clear(layer: Location) -> None:
    """Delete a layer's own files and no others. The manifest stays until it is replaced."""
    parts = [file.base_name for file in part_files(layer).values()]
    for name in (LEDGER, FAILURES, INDEX, *parts, EMBEDDINGS):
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

        planned = {scene.source for scene in manifest.scenes}
        self._failures = {
            f.key: f for f in read_failures(layer) if f.part or f.scene not in planned
        }
        for name in found.damaged:
            Part(layer, name).file.delete()
        self._sweep()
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

    def _sweep(self) -> None:
        """Remove what a killed writer left half-written. In a bucket, that is nothing."""
        if self.location.is_local:
            for folder in (self.location, self.location / EMBEDDINGS):
                for file in Path(folder.path).glob(f"{TEMPORARY_PREFIX}*"):
                    file.unlink(missing_ok=True)
