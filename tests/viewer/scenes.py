"""Layers over real files, with made-up captions."""

import math

import numpy as np
import rasterio

from rsic_batch.layer.imagery import record_of
from rsic_batch.layer.manifest import Manifest
from rsic_batch.scenes import TileSettings, find_sources, plan_scene, read_unit
from rsic_batch.storage import locate
from tests.layer.search.layers import add_part

WEST_COLOUR, EAST_COLOUR = (200, 60, 40), (40, 90, 200)


def write_scene(path, crs="EPSG:32632", infrared=False, south_up=False):
    """Four by four tiles of 64 pixels, red in the west and blue in the east."""
    pixels = np.full((4, 256, 256), 90, np.uint8)
    pixels[:3, :, :128] = np.reshape(WEST_COLOUR, (3, 1, 1))
    pixels[:3, :, 128:] = np.reshape(EAST_COLOUR, (3, 1, 1))
    pixels[3] += np.random.default_rng(0).integers(0, 50, (256, 256), np.uint8)
    transform = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_500_000)
    if south_up:
        transform @= rasterio.Affine(1, 0, 0, 0, -1, 256)
    count = 4 if infrared else 3
    with rasterio.open(path, "w", "GTiff", 256, 256, count, crs, transform, "uint8") as file:
        file.write(pixels[:count])
    return path


def add_scene(folder, path, tile_size=64, crs=None, **columns):
    settings = TileSettings(tile_size, 0.5, math.inf, crs=crs)
    scene = plan_scene(find_sources([path])[0], settings)
    [unit] = scene.units()
    tiles = read_unit(scene, unit)
    place = {n: getattr(tiles, n) for n in ("tile_id", "col_off", "row_off", "width", "height")}
    add_part(folder, scene.id, tiles.geometry, scene=[scene.name] * len(tiles), **place, **columns)
    manifest = Manifest.read(locate(folder))
    scenes = [*manifest.scenes[:-1], record_of(scene, locate(folder))]
    manifest.model_copy(update={"scenes": scenes}).write(locate(folder))
    return scene
