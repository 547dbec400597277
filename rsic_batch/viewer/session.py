"""What the page is shown of one layer."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from rsic_batch.layer.colours import class_colour
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.search import Filters, Hits, SearchIndex
from rsic_batch.viewer.imagery import Imagery

_MOST_PLACES = 200


class Session:
    def __init__(self, layer: Layer) -> None:
        self.index = SearchIndex(layer)
        self.tiles = self.index.tiles
        self.imagery = Imagery(layer)
        # Every square of the map asks about the same search.
        self.hits = lru_cache(maxsize=4)(self._hits)

    def summary(self) -> dict[str, Any]:
        layer, tiles = self.index.layer, self.tiles
        counts = np.bincount(tiles.class_numbers, minlength=len(tiles.classes)).tolist()
        classes = [
            {"name": name, "tiles": count, "colour": "#" + bytes(class_colour(name)).hex()}
            for name, count in zip(tiles.classes, counts, strict=True)
        ]
        scenes = zip(self.imagery.scenes, self.imagery.outlines, strict=True)
        largest = sorted(scenes, key=lambda pair: -pair[0].planned)[:_MOST_PLACES]
        return {
            "name": layer.location.name,
            "version": layer.version,
            "model": layer.manifest.model.name,
            "tiles": len(tiles),
            "scenes": len(layer.manifest.scenes),
            "bounds": _extent(*tiles.bounds),
            "classes": sorted(classes, key=lambda entry: -entry["tiles"]),
            "places": [
                {
                    "name": scene.name.rpartition("/")[2],
                    "bounds": _extent(*shapely.bounds(shapely.get_parts(outline)).T),
                }
                for scene, outline in largest
            ],
        }

    def tile(self, tile_id: str) -> dict[str, Any]:
        return self._record(self.index.row_of(tile_id))

    def tile_at(self, lon: float, lat: float) -> dict[str, Any] | None:
        """Where tiles overlap, the one whose centre is nearest."""
        point = shapely.Point(lon, lat)
        rows = np.flatnonzero(Filters([point]).apply(self.tiles, np.ones(len(self.tiles), bool)))
        if not len(rows):
            return None
        centres = shapely.centroid(self.tiles.footprints(rows))
        return self._record(rows[shapely.distance(centres, point).argmin()])

    def _record(self, row: int) -> dict[str, Any]:
        return Hits(self.tiles.take(np.array([row]))).records()[0]

    def _hits(self, text: str | None, scene_class: str | None) -> NDArray[np.bool_]:
        return self.index.matching(text, Filters(classes=[scene_class] if scene_class else ()))


def _extent(*bounds: NDArray[np.float64]) -> list[float] | None:
    """One box around many. Its east is past 180 if going that way round makes it narrower."""
    west, south, east, north = bounds
    narrow = east - west < 180
    if narrow.any():
        west, east = west[narrow], east[narrow]
    if not len(west):
        return None
    turn = np.where(west < 0, 360, 0)
    spans = [(west.min(), east.max()), ((west + turn).min(), (east + turn).max())]
    start, stop = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return [start, south.min(), stop, north.max()]
