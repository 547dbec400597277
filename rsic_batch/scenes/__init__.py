"""Rasters in, ground-square tiles and their footprints out.

find_sources -> plan_scene -> Scene.units -> read_unit -> Tiles

Pixels pass through `raster` (stored values), `radiometry` (colours) and `tiles`.
"""

from rsic_batch.scenes.bands import format_bands
from rsic_batch.scenes.discovery import find_sources
from rsic_batch.scenes.features import read_aoi
from rsic_batch.scenes.planning import has_header_of, has_same_area, open_scene, plan_scene
from rsic_batch.scenes.preview import read_picture
from rsic_batch.scenes.radiometry import scene_radiometry
from rsic_batch.scenes.raster import open_raster
from rsic_batch.scenes.redaction import redact
from rsic_batch.scenes.scene import Scene, Unit, shared_areas
from rsic_batch.scenes.settings import (
    MAX_TILES,
    TileSettings,
    check_run_size,
    parse_bands,
    parse_crs,
)
from rsic_batch.scenes.source import Source
from rsic_batch.scenes.stac import Query
from rsic_batch.scenes.tiles import Tiles, read_unit, read_window

__all__ = [
    "MAX_TILES",
    "Query",
    "Scene",
    "Source",
    "TileSettings",
    "Tiles",
    "Unit",
    "check_run_size",
    "find_sources",
    "format_bands",
    "has_header_of",
    "has_same_area",
    "open_raster",
    "open_scene",
    "parse_bands",
    "parse_crs",
    "plan_scene",
    "read_aoi",
    "read_picture",
    "read_unit",
    "read_window",
    "redact",
    "scene_radiometry",
    "shared_areas",
]
