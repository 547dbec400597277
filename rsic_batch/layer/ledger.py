"""Which units are finished, by the files that are really there.

The parts are the truth. The ledger is a list of those already checked, so that an audit reads
only what is new or changed, and can tell a part that was lost from one never written.
"""

import json
from dataclasses import dataclass, field

from pyarrow import fs

from rsic_batch.layer.manifest import Manifest
from rsic_batch.layer.parts import EMBEDDINGS, Part, Receipt
from rsic_batch.layer.reader import part_files
from rsic_batch.storage import Location, mapper

LEDGER = "_ledger.json"


@dataclass
class Audit:
    """Parts by name. A planned unit that is in none of these has not been done."""

    finished: dict[str, Receipt] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)


def write_ledger(layer: Location, finished: dict[str, Receipt]) -> None:
    (layer / LEDGER).publish(json.dumps(finished, separators=(",", ":")).encode())


def audit(layer: Location, manifest: Manifest) -> Audit:
    # In this order, a run that is writing meanwhile cannot make a part look lost.
    ledger, checked_at = _read_ledger(layer)
    parts = part_files(layer)
    vectors = {file.base_name.removesuffix(".npy"): file for file in (layer / EMBEDDINGS).entries()}

    def unchanged(file: fs.FileInfo | None, size: int) -> bool:
        return file.size == size and file.mtime_ns <= checked_at if file else size == 0

    found = Audit()
    doubtful = []
    planned = manifest.part_names()
    for name in sorted(planned & (ledger.keys() | parts.keys() | vectors.keys())):
        receipt = ledger.get(name)
        if (
            receipt
            and unchanged(parts.get(name), receipt.part_bytes)
            and unchanged(vectors.get(name), receipt.embedding_bytes)
        ):
            found.finished[name] = receipt
        else:
            doubtful.append(Part(layer, name))

    with mapper(remote=not layer.is_local) as each:
        for part, receipt in zip(doubtful, each(Part.verify, doubtful), strict=True):
            if receipt:
                found.finished[part.name] = receipt
            elif part.name in parts:
                found.damaged.append(part.name)
            elif part.name in ledger:
                found.missing.append(part.name)
    found.unexpected = sorted(parts.keys() - planned)
    return found


def _read_ledger(layer: Location) -> tuple[dict[str, Receipt], int]:
    """The receipts, and when they were written by the storage's own clock."""
    file = layer / LEDGER
    written = file.info().mtime_ns or 0
    try:
        return {name: Receipt(*row) for name, row in json.loads(file.read()).items()}, written
    except (FileNotFoundError, ValueError):
        return {}, 0  # Every part is then read back.
