"""What could not be captioned and why, kept as GeoJSON so that a GIS shows where."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from rsic_batch.storage import Location

FAILURES = "_failures.geojson"
_MOST_LINES = 10


class Failure(BaseModel, frozen=True):
    """A work unit, or a scene that could not be planned and so has no part, tiles or footprint."""

    scene: str
    cause: str
    part: str | None = None
    tiles: int = 0
    footprint: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        return self.part or self.scene


def read_failures(layer: Location) -> list[Failure]:
    try:
        features = json.loads((layer / FAILURES).read())["features"]
    except (FileNotFoundError, ValueError):
        return []  # Their tiles then count as pending, and are tried again all the same.
    return [Failure(**feature["properties"], footprint=feature["geometry"]) for feature in features]


def write_failures(layer: Location, failures: Iterable[Failure]) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": failure.footprint,
            "properties": failure.model_dump(exclude={"footprint"}),
        }
        for failure in failures
    ]
    if features:
        collection = {"type": "FeatureCollection", "features": features}
        (layer / FAILURES).publish(json.dumps(collection).encode())
    else:
        (layer / FAILURES).delete()


def describe_failures(failures: Iterable[Failure]) -> str:
    """A line for each scene, up to a screenful."""
    by_scene: dict[str, list[Failure]] = {}
    for failure in failures:
        by_scene.setdefault(failure.scene, []).append(failure)
    lines = []
    for scene, group in list(by_scene.items())[:_MOST_LINES]:
        tiles, cause = sum(failure.tiles for failure in group), group[0].cause
        cause = cause if scene in cause else f"{scene}: {cause}"
        lines.append(f"{tiles:,} tiles failed. {cause}" if tiles else cause)
    if len(by_scene) > _MOST_LINES:
        lines.append(f"... and {len(by_scene) - _MOST_LINES:,} more scenes.")
    return "\n".join(lines)
