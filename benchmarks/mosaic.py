"""Benchmark scenes, made of real images."""

import random
from collections.abc import Iterable
from math import ceil, sqrt
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.transform import from_origin
from rasterio.windows import Window

from rsic_batch.datasets.example import Example
from rsic_batch.datasets.read import read_dataset
from rsic_batch.inference.info import COARSE_WIDTH_M


def all_images(data: Path) -> list[Example]:
    """Of `data`/ucm and `data`/rsicd."""
    return [example for name in ("ucm", "rsicd") for example in read_dataset(data / name)]


def held_out(data: Path, count: int = 2500) -> list[Example]:
    """`data`/ground's fine val and test tiles, filled up from UCM's and RSICD's; shuffled."""
    ground = [e for e in read_dataset(data / "ground") if not e.is_coarse(COARSE_WIDTH_M)]
    others = all_images(data)
    random.Random(0).shuffle(others)
    examples = [example for example in ground + others if example.split != "train"][:count]
    random.Random(0).shuffle(examples)
    return examples


def write_mosaic(
    images: Iterable[NDArray[np.uint8]],
    path: Path,
    tile_size: int = 224,
    gsd_m: float = 0.5,
    *,
    count: int,
    compress: str = "deflate",
) -> Path:
    """A tiled GeoTIFF of `count` images, row by row, in the squarest grid that they fill."""
    columns = next(n for n in range(ceil(sqrt(count)), count + 1) if count % n == 0)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=columns * tile_size,
        height=count // columns * tile_size,
        count=3,
        dtype="uint8",
        crs="EPSG:32611",
        transform=from_origin(500_000, 3_800_000, gsd_m, gsd_m),
        tiled=True,
        compress=compress,
        bigtiff="if_safer",
        **({"photometric": "ycbcr", "jpeg_quality": 90} if compress == "jpeg" else {}),
    ) as scene:
        for index, image in zip(range(count), images, strict=False):
            row, column = divmod(index, columns)
            window = Window(column * tile_size, row * tile_size, tile_size, tile_size)
            scene.write(image.transpose(2, 0, 1), window=window)
    return path
