"""Narrow a search by place, date, class, tag and confidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from rsic_batch.dates import Period
from rsic_batch.errors import InputError
from rsic_batch.layer.search.catalogue import Catalogue

_FEW_PIECES = 8
_BATCH = 50_000


def parse_bbox(bbox: str | Sequence[float]) -> shapely.Geometry:
    """West, south, east and north in degrees. A west beyond the east crosses 180 degrees."""
    problem = InputError(
        f"The box {bbox} is not WEST,SOUTH,EAST,NORTH in degrees of longitude and latitude. "
        "An example: -118.5,33.9,-118.3,34.1"
    )
    try:
        west, south, east, north = map(float, bbox.split(",") if isinstance(bbox, str) else bbox)
    except (ValueError, TypeError) as error:
        raise problem from error
    if not (-90 <= south <= north <= 90 and abs(west) <= 360 and abs(east) <= 360):
        raise problem
    width = east - west if west <= east else (east - west) % 360
    west -= 360 * math.floor((west + 180) / 360)
    east = west + min(width, 360)
    spans = [(west, east)] if east <= 180 else [(west, 180), (-180, east - 360)]
    # The envelope of two corners is still valid when they share a line.
    corners = [shapely.multipoints([(a, south), (b, north)]) for a, b in spans]
    return shapely.union_all(shapely.make_valid(shapely.envelope(corners)))


@dataclass(frozen=True)
class Filters:
    """A tile passes if it touches every area, has one of the classes and all of the tags, is
    confident enough, and is known to be of the period."""

    areas: Sequence[shapely.Geometry] = ()
    classes: Sequence[str] = ()
    min_confidence: float = 0.0
    tags: Sequence[str] = ()
    period: Period | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"The least confidence, {self.min_confidence}, must be from 0 to 1.")

    def __bool__(self) -> bool:
        return bool(self.areas or self.classes or self.min_confidence or self.tags or self.period)

    def apply(self, tiles: Catalogue, candidates: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The candidates that pass all but `tags`, which are a part of the ranking."""
        if self.classes:
            wanted = {name.casefold() for name in self.classes}
            is_wanted = np.array([name.casefold() in wanted for name in tiles.classes], bool)
            candidates = candidates & is_wanted[tiles.class_numbers]
        if self.min_confidence:
            candidates = candidates & (tiles.confidence >= self.min_confidence)
        for end, passes in zip(self.period or (), (np.greater_equal, np.less), strict=False):
            if end is not None:
                candidates = candidates & passes(tiles.acquired, end)
        for area in self.areas:
            candidates = _touching(tiles, candidates, area)
        return candidates


def _touching(
    tiles: Catalogue, candidates: NDArray[np.bool_], area: shapely.Geometry
) -> NDArray[np.bool_]:
    pieces = shapely.get_parts(area)
    boxes = shapely.bounds(pieces if 0 < len(pieces) <= _FEW_PIECES else [area])
    near = np.flatnonzero(candidates & np.any([tiles.near(box) for box in boxes], axis=0))
    shapely.prepare(area)
    touching = np.zeros_like(candidates)
    for start in range(0, len(near), _BATCH):
        rows = near[start : start + _BATCH]
        # Most are settled by their centre, which needs no footprint to be decoded.
        west, south, east, north = (edge[rows] for edge in tiles.bounds)
        inside = shapely.intersects_xy(area, (west + east) / 2, (south + north) / 2)
        inside &= east - west < 180
        inside[~inside] = shapely.intersects(area, tiles.footprints(rows[~inside]))
        touching[rows] = inside
    return touching
