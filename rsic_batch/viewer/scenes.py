"""Where a layer's scenes lie, and which is on top where they overlap."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from rsic_batch.dates import parse_period
from rsic_batch.layer.imagery import scene_of
from rsic_batch.layer.manifest import SceneRecord

Levels = NDArray[np.int64]

_SLIVER = 0.01  # Neighbours' edges cross a little once they are reprojected.


class Scenes:
    """Numbered from the bottom up: the newer is higher, then the one added later."""

    def __init__(self, records: Sequence[SceneRecord]) -> None:
        self.records = sorted(records, key=lambda record: _moment(record).astype(np.int64))
        self.numbers = {record.id: number for number, record in enumerate(self.records)}
        self.names = _short_names([record.source for record in self.records])
        self.outlines = np.array([_outline(record) for record in self.records], object)
        self.unit_outline = cache(self._unit_outline)
        self._acquired = np.array([_moment(record) for record in self.records], "M8[us]")
        self._extents = [_extent_of(outline) for outline in self.outlines]
        self._tree = shapely.STRtree(self.outlines)

    def levels(self, date: str | None, top: str | None) -> Levels:
        """Each scene's height with the scene `top` lifted over all, or -1 if not of this date.

        Imagery, colours and clicks all go by these, and so agree.
        """
        levels = np.arange(len(self.records))
        if top in self.numbers:
            levels[self.numbers[top]] = len(levels)
        start, end = parse_period(date) if date else (None, None)
        for bound, passes in (start, np.greater_equal), (end, np.less):
            if bound is not None:
                levels[~passes(self._acquired, bound)] = -1
        return levels

    def touching(self, shape: shapely.Geometry, levels: Levels) -> NDArray[np.int64]:
        """The numbers of the shown scenes that touch a shape in degrees, from the bottom up."""
        near = self._tree.query(shape, "intersects")
        return np.array(sorted(near[levels[near] >= 0], key=levels.__getitem__), np.int64)

    def is_covered(self, footprint: shapely.Geometry, scene_id: str, levels: Levels) -> bool:
        """Whether a higher scene hides some of this footprint in the scene."""
        near = self.touching(footprint, levels)
        higher = self.outlines[near[levels[near] > levels[self.numbers[scene_id]]]]
        hidden = shapely.area(shapely.intersection(higher, footprint))
        return bool((hidden > _SLIVER * footprint.area).any())

    def dates(self) -> list[str]:
        """Their days in UTC, newest first, after any year that has several."""
        days = np.unique(self._acquired[~np.isnat(self._acquired)].astype("M8[D]"))[::-1]
        years = Counter(str(day)[:4] for day in days)
        return [*(year for year, count in years.items() if count > 1), *map(str, days)]

    def places(self, levels: Levels) -> list[dict[str, Any]]:
        """The id, name and `extent` of each scene that is shown, by number."""
        return [
            {"id": self.records[n].id, "name": self.names[n], "bounds": self._extents[n]}
            for n in np.flatnonzero(levels >= 0)
            if self._extents[n]
        ]

    def _unit_outline(self, number: int, unit: int) -> shapely.Geometry:
        scene = scene_of(self.records[number])
        return scene.footprint(scene.unit(unit))


def extent(*bounds: NDArray[np.float64]) -> list[float] | None:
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


def _extent_of(outline: shapely.Geometry) -> list[float] | None:
    return None if outline.is_empty else extent(*shapely.bounds(shapely.get_parts(outline)).T)


def _moment(record: SceneRecord) -> np.datetime64:
    """In UTC. As a number, the NaT of a scene with no date is the lowest."""
    return np.datetime64(round(record.acquired.timestamp()) if record.acquired else "NaT", "s")


def _outline(record: SceneRecord) -> shapely.Geometry:
    return scene_of(record).footprint() if record.reading else shapely.Polygon()


def _short_names(paths: list[str]) -> list[str]:
    """Each file's name, with as many folders as tell it from the others."""
    endings = [
        ["/".join(path.split("/")[-count:]) for count in range(1, path.count("/") + 2)]
        for path in paths
    ]
    uses = Counter(ending for each in endings for ending in each)
    return [next((ending for ending in each if uses[ending] == 1), each[-1]) for each in endings]
