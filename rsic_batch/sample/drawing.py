"""Draw a stretch of coast: sea and beach, then houses, forest and fields, two tiles deep."""

from pathlib import Path

import numpy as np
import rasterio
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from rasterio.transform import from_origin
from scipy.ndimage import gaussian_filter

TILE, ROWS, GSD_M = 224, 2, 0.5
_SCALE = 2  # Drawn larger and then shrunk, which smooths the edges.
_WIDTH, _HEIGHT = TILE * _SCALE, ROWS * TILE * _SCALE
_SHADOW = (28, 36, 36)

Field = NDArray[np.float64]


def draw_scene(path: Path) -> None:
    rng = np.random.default_rng(1)
    strips = np.hstack([draw(rng) for draw in (_beach, _houses, _forest, _fields)])
    picture = Image.fromarray(strips.clip(0, 255).astype(np.uint8)).reduce(_SCALE)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=picture.width,
        height=picture.height,
        count=3,
        dtype="uint8",
        crs="EPSG:32631",
        # In the open Atlantic, so that nobody takes it for a real place.
        transform=from_origin(170_000, 5_000, GSD_M, GSD_M),
        compress="deflate",
    ) as scene:
        scene.write(np.asarray(picture).transpose(2, 0, 1))


def _noise(rng: Generator, *sizes: float | tuple[float, float]) -> Field:
    """[H, W, 1] with unit deviation: blobs of each size, added."""
    fields = [gaussian_filter(rng.standard_normal((_HEIGHT, _WIDTH)), size) for size in sizes]
    return np.sum([field / field.std() for field in fields], 0)[..., None] / len(sizes) ** 0.5


def _mix(first: object, second: object, share: Field) -> Field:
    share = share.clip(0, 1)
    return np.asarray(first) * (1 - share) + np.asarray(second) * share


def _beach(rng: Generator) -> Field:
    across = np.linspace(0, 1, _WIDTH)[None, :, None]
    inland = across - 0.62 + 0.035 * _noise(rng, 60) + 0.006 * _noise(rng, 8)
    sea = _mix((32, 92, 96), (105, 150, 135), 1 + inland / 0.5) + 4 * _noise(rng, (5, 1.5), 14)
    crests = sum(np.exp(-(((inland + at) / wide) ** 2)) for at, wide in ((0.02, 0.02), (0.2, 0.04)))
    sea = _mix(sea, (238, 240, 236), crests * (0.8 + 0.45 * _noise(rng, 1.5, 4, 12)))
    sand = _mix((160, 145, 118), (214, 196, 162), inland / 0.13) + 4 * _noise(rng, 1, 3, (20, 5))
    return _mix(sea, sand, inland / 0.015)


def _houses(rng: Generator) -> Field:
    ground = _mix((84, 106, 66), (140, 132, 104), 0.4 + 0.3 * _noise(rng, 3, 12))
    picture = Image.fromarray(ground.astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    roofs = (150, 140, 132), (122, 118, 118), (166, 122, 102), (186, 182, 176), (108, 98, 92)
    for street in range(_HEIGHT // 8, _HEIGHT, _HEIGHT // 4):
        pen.rectangle((0, street - 21, _WIDTH, street + 21), (178, 175, 168))
        pen.rectangle((0, street - 15, _WIDTH, street + 15), (112, 113, 116))
        for left, side in ((left, side) for left in range(8, _WIDTH - 40, 63) for side in (-1, 1)):
            middle = street + side * int(rng.integers(58, 68))
            pen.line((left + 12, street + side * 18, left + 12, middle), (190, 186, 178), 14)
            roof = np.array(roofs[rng.integers(len(roofs))])
            _roof(pen, left, middle - 20, left + int(rng.integers(44, 54)), middle + 20, roof)
            wing = middle + side * 18
            _roof(pen, left + 2, wing - 12, left + 28, wing + 12, roof)
            car = tuple(int(shade) for shade in rng.integers(30, 240) + rng.integers(-15, 15, 3))
            parked = left + int(rng.integers(40)), street + side * 10
            pen.rounded_rectangle((*np.subtract(parked, (8, 3)), *np.add(parked, (8, 3))), 2, car)
            for distance in (30, 104, 108):
                _tree(
                    pen,
                    rng,
                    left + rng.uniform(25, 62),
                    street + side * distance,
                    rng.uniform(5, 15),
                )
    return np.asarray(picture) + 5 * _noise(rng, 0.8, 2)


def _roof(
    pen: ImageDraw.ImageDraw, x0: int, y0: int, x1: int, y1: int, colour: NDArray[np.int_]
) -> None:
    inset, middle = min(x1 - x0, y1 - y0) // 2, (y0 + y1) // 2
    west, east = (x0 + inset, middle), (x1 - inset, middle)
    pen.rectangle((x0 - 4, y0 - 4, x1 - 2, y1 - 2), _SHADOW)
    for light, slope in (
        (0.8, [(x0, y0), (x1, y0), east, west]),
        (1.15, [(x0, y1), (x1, y1), east, west]),
        (0.9, [(x0, y0), (x0, y1), west]),
        (1.03, [(x1, y0), (x1, y1), east]),
    ):
        pen.polygon(slope, tuple(int(shade) for shade in colour * light))


def _tree(pen: ImageDraw.ImageDraw, rng: Generator, x: float, y: float, radius: float) -> None:
    pen.circle((x - radius / 3, y - radius / 3), radius, _SHADOW)
    green = rng.normal((62, 88, 54), (7, 6, 4))
    for dx, dy in rng.normal(0, 0.42, (int(radius * 4), 2)):
        light = 1 + 0.3 * (dx + dy) + rng.normal(0, 0.15)
        pen.circle((x + dx * radius, y + dy * radius), 2.5, tuple(int(c) for c in green * light))


def _forest(rng: Generator) -> Field:
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), (40, 56, 42))
    pen = ImageDraw.Draw(picture)
    for x, y, radius in rng.uniform((0, 0, 7), (_WIDTH, _HEIGHT, 16), (1700, 3)):
        _tree(pen, rng, x, y, radius)
    return np.asarray(picture) * (1.1 + 0.05 * _noise(rng, 30))


def _fields(rng: Generator) -> Field:
    down, across = np.indices((_HEIGHT, _WIDTH, 1))[:2]
    crops = np.array(
        [(92, 126, 72), (168, 150, 108), (70, 104, 66), (134, 142, 84), (146, 120, 92)]
    )
    band, half = (down + across // 14) // 150, across > 200 + down // 14
    plot = (2 * band + 3 * half + band // 2)[..., 0]
    furrows = np.sin(np.where(band % 2 == half, across - down / 14, down + across / 14) * 0.7)
    land = crops[plot % len(crops)] + 7 * furrows + 4 * _noise(rng, 1, 5, 25)
    tracks = ((down + across // 14) % 150 < 4) | (abs(across - 200 - down // 14) < 3)
    return np.where(tracks, (176, 166, 140), land)
