"""The only place that knows older layer formats. They are upgraded as they are read."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from rsic_batch.layer.schema import SCHEMA


def upgrade_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest's JSON in today's format."""
    if fields["format_version"] == 1:
        crs = fields["settings"]["crs"]
        scenes = [_scene_from_format_1(scene, crs) for scene in fields["scenes"]]
        fields = fields | {"format_version": 2, "scenes": scenes}
    return fields


def _scene_from_format_1(scene: dict[str, Any], crs: str | None) -> dict[str, Any]:
    """It keeps its grid, whose last tiles overlap, and its parts gain columns at the next run."""
    plan, grid = scene["plan"], scene["plan"]["grid"]
    reading = plan | {
        "georeference": plan["placement"],
        "grid": grid | {axis: grid[axis] | {"inward": True} for axis in "xy"},
        "indexes": plan["bands"],
        "nodata": None,
        "needs": ["crs"] if crs and _is_same_crs(crs, plan["placement"]["crs"]) else [],
        "padding": "black",
    }
    files = [] if plan["source"]["hrefs"] == [scene["source"]] else plan["source"]["hrefs"]
    stamp = scene["fingerprint"]
    return scene | {"files": files, "stamp": stamp, "reading": reading, "stale_rows": True}


def _is_same_crs(one: str, other: str) -> bool:
    from pyproj import CRS  # Slow to import, and few layers were made with --crs.

    return CRS(one).equals(other, ignore_axis_order=True)


def upgrade_rows(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    """`rows` with the columns `names`. Those that format 1 lacks, such as `tags`, are null."""
    for position, name in enumerate(names):
        if name not in rows.schema.names:
            kind = SCHEMA.field(name).type
            rows = rows.add_column(position, pa.field(name, kind), pa.nulls(len(rows), kind))
    return rows
