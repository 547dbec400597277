"""Account for every tile of a layer."""

import os
from collections.abc import Iterable

from pydantic import BaseModel

from rsic_batch.layer.failures import Failure, read_failures
from rsic_batch.layer.ledger import Audit, audit
from rsic_batch.layer.manifest import Manifest
from rsic_batch.layer.parts import part_name
from rsic_batch.layer.reader import open_layer
from rsic_batch.storage import Location, storage_errors


class Status(BaseModel, frozen=True):
    """Always `planned == captioned + skipped + failed + pending`, in tiles.

    Skipped tiles hold no data. The tiles of a missing or damaged part are pending again.
    """

    layer: str
    model: str
    scenes: int
    planned: int
    captioned: int
    skipped: int
    failed: int
    pending: int
    failures: list[Failure]
    missing_parts: list[str]
    damaged_parts: list[str]
    unexpected_parts: list[str]

    @property
    def has_faults(self) -> bool:
        return any((self.failures, self.missing_parts, self.damaged_parts, self.unexpected_parts))


def status(layer: str | os.PathLike[str] | Location) -> Status:
    """Count a layer's tiles, and find its failures and its missing or damaged parts."""
    with storage_errors("read", layer):
        opened = open_layer(layer)
        found = audit(opened.location, opened.manifest)
        return tally(opened.location, opened.manifest, found, read_failures(opened.location))


def tally(layer: Location, manifest: Manifest, found: Audit, failures: Iterable[Failure]) -> Status:
    unsolved = {f.key: f for f in failures if f.part not in found.finished}
    captioned = skipped = failed = pending = 0
    for scene in manifest.scenes:
        for unit, tiles in scene.units.items():
            name = part_name(scene.id, unit)
            if receipt := found.finished.get(name):
                captioned += receipt.rows
                skipped += tiles - receipt.rows
            elif name in unsolved:
                failed += tiles
            else:
                pending += tiles
    return Status(
        layer=str(layer),
        model=manifest.model.name,
        scenes=len(manifest.scenes),
        planned=sum(scene.tiles for scene in manifest.scenes),
        captioned=captioned,
        skipped=skipped,
        failed=failed,
        pending=pending,
        failures=[unsolved[key] for key in sorted(unsolved)],
        missing_parts=found.missing,
        damaged_parts=found.damaged,
        unexpected_parts=found.unexpected,
    )
