"""Layers over real files, with made-up captions."""

import math
from datetime import UTC, datetime

import numpy as np
import rasterio

from rsic_batch.layer.imagery import record_of
from rsic_batch.layer.manifest import Manifest
from rsic_batch.scenes import TileSettings, find_sources, plan_scene, read_unit
from rsic_batch.storage import locate
from tests.layer.search.layers import CAPTIONS, add_part

WEST_COLOUR, EAST_COLOUR = (200, 60, 40), (40, 90, 200)
GREEN = (40, 170, 70)


def write_scene(path, crs="EPSG:32632", infrared=False, south_up=False, east_m=0, colour=None):
    """Four by four tiles of 64 pixels: of one colour, or red in the west and blue in the east."""
    pixels = np.full((4, 256, 256), 90, np.uint8)
    pixels[:3, :, :128] = np.reshape(colour or WEST_COLOUR, (3, 1, 1))
    pixels[:3, :, 128:] = np.reshape(colour or EAST_COLOUR, (3, 1, 1))
    pixels[3] += np.random.default_rng(0).integers(0, 50, (256, 256), np.uint8)
    transform = rasterio.Affine(0.5, 0, 500_000 + east_m, 0, -0.5, 5_500_000)
    if south_up:
        transform @= rasterio.Affine(1, 0, 0, 0, -1, 256)
    count = 4 if infrared else 3
    with rasterio.open(path, "w", "GTiff", 256, 256, count, crs, transform, "uint8") as file:
        file.write(pixels[:count])
    return path


def add_scene(folder, path, tile_size=64, crs=None, overlap=0.0, year=None, **columns):
    settings = TileSettings(tile_size, 0.5, math.inf, crs=crs, overlap=overlap)
    acquired = year and datetime(year, 6, 1, tzinfo=UTC)
    scene = plan_scene(find_sources([path])[0], settings).model_copy(update={"acquired": acquired})
    [unit] = scene.units()
    tiles = read_unit(scene, unit)
    place = {n: getattr(tiles, n) for n in ("tile_id", "col_off", "row_off", "width", "height")}
    place |= {"scene": [scene.name] * len(tiles), "acquired": [acquired] * len(tiles)}
    add_part(folder, scene.id, tiles.geometry, **place, **columns)
    change_records(folder, lambda records: [*records[:-1], record_of(scene, locate(folder))])
    return scene


def alike(scene_class, count=16):
    """Columns that give every tile this class and its caption."""
    return {"scene_class": [scene_class] * count, "caption": [CAPTIONS[scene_class]] * count}


def change_records(folder, change):
    manifest = Manifest.read(locate(folder))
    manifest.model_copy(update={"scenes": change(manifest.scenes)}).write(locate(folder))
