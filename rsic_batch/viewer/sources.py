"""Whether each scene's file is still the one that was captioned. No other file is ever read."""

import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.imagery import could_be, find_scene, scene_of
from rsic_batch.layer.manifest import SceneRecord
from rsic_batch.scenes import Scene, Source, hrefs, web
from rsic_batch.storage import Location

_SWEEP_S = 0.25
_CHANGED = "has changed since it was captioned"


class Sources:
    def __init__(self, records: Sequence[SceneRecord], layer: Location) -> None:
        self._layer = layer
        self._records = {record.id: record for record in records if record.reading}
        self._rota = deque(self._records.values())
        self._found: dict[str, Scene] = {}
        self._absent: dict[str, str] = {}  # What has become of it.
        self._unreadable: dict[str, tuple[Hashable, str]] = {}  # The piece that failed, and why.

    @contextmanager
    def reading(self, scene_id: str, piece: Hashable) -> Iterator[Scene]:
        """The scene, checked just now. An error in reading it stands until that `piece` reads."""
        if scene_id not in self._records:
            raise InputError("The layer's manifest does not say how to read this tile's scene.")
        record = self._records[scene_id]
        # Only `sweep` asks again for an absent one, since a dead server takes long to answer.
        if fate := self._absent.get(scene_id) or self._check(record):
            raise InputError(f"{record.source} {fate}.")
        try:
            yield self._found[scene_id]
        except RsicError as error:
            self._unreadable[scene_id] = piece, f"cannot be read. {error}".removesuffix(".")
            raise
        if self._unreadable.get(scene_id, [None])[0] == piece:
            self._unreadable.pop(scene_id, None)

    def sweep(self) -> dict[str, str]:
        """Check scenes in turn for a moment. Gives what is wrong with each faulty one, by id."""
        deadline = time.monotonic() + _SWEEP_S
        for _ in range(len(self._rota)):
            self._rota.rotate()
            record = self._rota[0]
            if record.id in self._absent or not hrefs.is_remote(record.source):
                self._check(record)
            if time.monotonic() > deadline:
                break
        return {key: fate for key, (_, fate) in self._unreadable.copy().items()} | self._absent

    def _check(self, record: SceneRecord) -> str | None:
        """Find the scene, or say what has become of it."""
        with suppress(InputError):
            known = self._found.get(record.id)
            # A source remembers its stamp, so a new one is made to look again.
            now = known and Source(name=known.name, hrefs=known.source.hrefs).stamp
            if known and now == known.source.stamp and record.id not in self._absent:
                return None
        self._unreadable.pop(record.id, None)
        try:
            scene = find_scene(record, self._layer)
            source = scene.source
            if source.stamp == record.stamp or not source.is_remote or could_be(record, source):
                self._found[record.id] = scene
                self._absent.pop(record.id, None)
                return None
            fate = _CHANGED
        except RsicError:
            fate = _fate(hrefs.split(scene_of(record).source.hrefs[0]).file)
        self._absent[record.id] = fate
        return fate


def _fate(file: str) -> str:
    if web.is_web(file):
        return "cannot be fetched. If it needed a signed URL, the layer keeps no signature"
    if path := hrefs.local_path(file):
        return _CHANGED if Path(path).exists() else "has been moved or deleted"
    return "cannot be read from its bucket. Check that it is there, and your keys"
