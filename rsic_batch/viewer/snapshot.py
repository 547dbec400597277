"""A layer as it was at one moment. All that a page shows and downloads comes from one of these."""

import threading
from typing import Any

import numpy as np
import shapely

from rsic_batch.errors import InputError
from rsic_batch.layer.colours import class_colours
from rsic_batch.layer.failures import FAILURES
from rsic_batch.layer.imagery import scene_id_of
from rsic_batch.layer.ledger import LEDGER
from rsic_batch.layer.manifest import MANIFEST
from rsic_batch.layer.reader import Layer, open_layer
from rsic_batch.layer.search import Hits, SearchIndex
from rsic_batch.scenes.source import digest
from rsic_batch.storage import Location, storage_errors
from rsic_batch.viewer.imagery import Imagery
from rsic_batch.viewer.labels import Labeller
from rsic_batch.viewer.query import Query
from rsic_batch.viewer.scenes import Levels, extent
from rsic_batch.viewer.searches import Searches

_KEPT = 3


class Snapshot:
    def __init__(self, layer: Layer, version: str, imagery: Imagery) -> None:
        self.layer, self.version, self.imagery = layer, version, imagery
        self.scenes = imagery.scenes
        self.index = SearchIndex(layer)
        self.tiles = self.index.tiles
        self.searches = Searches(self.index)
        self.labeller = Labeller(self.tiles, self.scenes, self.index.gaps)
        self.colours = class_colours(self.tiles.classes)

    def summary(self, date: str | None) -> dict[str, Any]:
        """For the header and the menus. The legend and the places are those of `date`."""
        tiles, gaps, model = self.tiles, self.index.gaps, self.layer.manifest.model
        shown = Query(date=date).filters.apply(tiles, np.ones(len(tiles), bool))
        counts = np.bincount(tiles.class_numbers[shown], minlength=len(tiles.classes)).tolist()
        places = self.scenes.places(self.scenes.levels(date, None))
        # Ground that is still to come counts too, so that the first view holds all that will.
        planned = np.reshape([place["bounds"] for place in places], (-1, 4)).T
        edges = planned if gaps.incomplete and places else [edge[shown] for edge in tiles.bounds]
        return {
            "name": self.layer.location.name,
            "version": self.version,
            "model": model.name,
            "tiles": len(tiles),
            "pending": sum(gaps.pending.values()),
            "failed": sum(gaps.failed.values()),
            "lost": sum(gaps.lost.values()),
            "failed_scenes": gaps.failed_scenes,
            "scenes": len(self.scenes.records),
            "dates": self.scenes.dates(),
            "places": places,
            "bounds": extent(*edges),
            "colours": {name: f"#{bytes(rgb).hex()}" for name, rgb in self.colours.items()},
            "classes": _legend(dict(zip(tiles.classes, counts, strict=True))),
            "tags": _legend(tiles.tag_counts(shown)),
            "known": {"classes": model.classes, "tags": model.tags},
        }

    def tile(self, tile_id: str) -> dict[str, Any]:
        return self.record(self.index.row_of(tile_id))

    def record(self, row: int) -> dict[str, Any]:
        return Hits(self.tiles.take(np.array([row]))).records()[0]

    def scene_to_lift(self, tile: dict[str, Any], levels: Levels) -> str | None:
        """The id of the tile's scene, if another's imagery lies over the tile."""
        scene_id, footprint = scene_id_of(tile["tile_id"]), shapely.geometry.shape(tile["geometry"])
        known = scene_id in self.scenes.numbers
        return scene_id if known and self.scenes.is_covered(footprint, scene_id, levels) else None


class Snapshots:
    """The latest few, since a page goes on asking about its own while the layer grows."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._kept: list[Snapshot] = []
        self._lock = threading.Lock()

    def get(self, version: str | None) -> Snapshot:
        """The one of this version, or with None the last that was taken."""
        if not version:
            return self._kept[-1] if self._kept else self.take()
        if kept := [each for each in self._kept if each.version == version]:
            return kept[0]
        raise InputError("The layer has changed since this was shown. Try again.")

    def take(self) -> Snapshot:
        """The layer as it is now."""
        with self._lock, storage_errors("read", self._location):
            # The times come first, so that a file written meanwhile is noticed next time.
            files = [(self._location / name).info() for name in (MANIFEST, FAILURES, LEDGER)]
            layer = open_layer(self._location)
            version = digest(layer.version, *(f"{file.size}@{file.mtime_ns}" for file in files))
            last = self._kept[-1] if self._kept else None
            if last and last.version == version:
                return last
            if last and last.layer.manifest.scenes == layer.manifest.scenes:
                snapshot = Snapshot(layer, version, last.imagery)
            else:
                snapshot = Snapshot(layer, version, Imagery(layer))
            self._kept = [*self._kept, snapshot][-_KEPT:]
            return snapshot


def _legend(counts: dict[str, int]) -> list[dict[str, Any]]:
    ordered = sorted(counts.items(), key=lambda entry: -entry[1])
    return [{"name": name, "tiles": count} for name, count in ordered if count]
