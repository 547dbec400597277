"""Cuts a unit into tiles that are ready for the model.

Source pixels pass through in wide bands and are shrunk at once onto one 8-bit canvas, at less than
twice the model's resolution. So memory depends on the number of tiles, not on how fine they are.
"""

import math
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from rsic_batch.errors import InputError
from rsic_batch.scenes.bands import Bands, format_bands
from rsic_batch.scenes.collar import FLAT, find_collar, wide_areas
from rsic_batch.scenes.georeference import footprints
from rsic_batch.scenes.grid import Boxes, hull
from rsic_batch.scenes.radiometry import (
    Bytes,
    Radiometry,
    corner_grey,
    radiometry_of,
    scene_radiometry,
)
from rsic_batch.scenes.raster import Mask, Raster, StoredBlocks, open_raster
from rsic_batch.scenes.scene import Padding, Scene, Unit

_MOST_SQUEEZED = 1.27  # The longest tile of a grid is 1.25 times as long as it is wide.


@dataclass(frozen=True)
class Tiles:
    """The tiles of a unit that hold data, as columns. `len(tiles) + skipped == unit.planned`."""

    pixels: Bytes  # [N, tile_size, tile_size, 3]
    tile_id: list[str]
    col_off: NDArray[np.int32]
    row_off: NDArray[np.int32]
    width: NDArray[np.int32]
    height: NDArray[np.int32]
    bands: list[str]
    gsd_m: NDArray[np.float32]
    valid_fraction: NDArray[np.float32]
    geometry: NDArray[np.object_]
    skipped: int

    def __len__(self) -> int:
        return len(self.tile_id)


@dataclass(frozen=True)
class _Canvas:
    pixels: Bytes  # [3, H, W]
    coverage: Bytes | None  # [H, W]: the share of each pixel that holds data, of 255; None if all
    origin: NDArray[np.int64]  # The source column and row of the first pixel.
    cell: NDArray[np.int64]  # Source columns and rows in one pixel.

    def slices(self, boxes: Boxes) -> list[tuple[slice, slice]]:
        """Where boxes of source pixels lie on the canvas, to the nearest pixel."""
        edges = np.floor((boxes - np.tile(self.origin, 2)) / np.tile(self.cell, 2) + 0.5)
        starts = np.minimum(edges[:, :2], np.array(self.pixels.shape[:0:-1]) - 1)
        edges = np.hstack([starts, np.maximum(edges[:, 2:], starts + 1)]).astype(int)
        return [np.s_[top:bottom, left:right] for left, top, right, bottom in edges.tolist()]


def read_unit(scene: Scene, unit: Unit) -> Tiles:
    """The unit's tiles that hold data, north up, with their footprints in degrees."""
    rows, cols = scene.tiles_in(unit)
    boxes, size = scene.grid.boxes(rows, cols), scene.tile_size
    canvas = _read_canvas(scene, hull(boxes), (scene.grid.x.span / size, scene.grid.y.span / size))
    valid_fraction = _valid_fractions(canvas, boxes)
    kept = np.flatnonzero(valid_fraction)
    geometry = footprints(scene.georeference, boxes[kept])
    on_earth = ~shapely.is_empty(geometry)
    kept = kept[on_earth]
    boxes = boxes[kept]
    sides = boxes[:, 2:] - boxes[:, :2]
    filled = _filled(np.minimum(sides / (scene.grid.x.span, scene.grid.y.span), 1), size)
    return Tiles(
        pixels=_cut(scene, canvas, boxes, size, filled, scene.padding),
        tile_id=[f"{scene.id}_{r}_{c}" for r, c in zip(rows[kept], cols[kept], strict=True)],
        col_off=boxes[:, 0].astype(np.int32),
        row_off=boxes[:, 1].astype(np.int32),
        width=sides[:, 0].astype(np.int32),
        height=sides[:, 1].astype(np.int32),
        bands=[format_bands(scene.bands)] * len(kept),
        gsd_m=_ground_sizes(scene, boxes, filled),
        valid_fraction=valid_fraction[kept],
        geometry=geometry[on_earth],
        skipped=unit.planned - len(kept),
    )


def read_window(
    scene: Scene,
    col_off: int,
    row_off: int,
    width: int,
    height: int,
    size: int = 224,
    pad: bool = False,
) -> Bytes:
    """The [size, size, 3] picture of a layer's row, made the way that tiles are.

    The window is in source pixels. It fills the square, unless it is a strip such as the edge of
    a scene leaves, which is mirrored. For people to look at, `pad` keeps its shape, on black.
    """
    box = np.array([col_off, row_off, col_off + width, row_off + height], np.int64)
    if min(width, height) < 1 or box.min() < 0 or (box[2:] > scene.box[2:]).any():
        raise InputError(
            f"{scene.name} has no window of {width} x {height} pixels at column {col_off}, "
            f"row {row_off}. Check that it is the file that the layer was made from."
        )
    shape = np.array([width / scene.grid.x.span, height / scene.grid.y.span])
    keeps_shape = pad or shape.max() / shape.min() > _MOST_SQUEEZED
    filled = _filled(shape / shape.max() if keeps_shape else np.ones(2), size)
    padding = "black" if pad else scene.padding
    canvas = _read_canvas(scene, box, (width / filled[0], height / filled[1]))
    return np.asarray(_cut(scene, canvas, box[None], size, filled[None], padding)[0])


def _read_canvas(scene: Scene, box: Boxes, scale: tuple[float, float]) -> _Canvas | None:
    """`scale` is source pixels per model pixel, across and down. None if nothing is stored."""
    bands = scene.indexes
    # A file that is read whole is sampled as it is open, and so decoded once. Not a VRT: sampling
    # passes over damage, which would use up the one report of it.
    is_one_file = len(scene.source.hrefs) == 1 and not scene.source.is_vrt
    radiometry = None if is_one_file and (box == scene.box).all() else scene_radiometry(scene)
    with open_raster(scene.source, placed=False) as raster:
        step = raster.decimation(bands[0], min(scale))
        factors = [max(int(side / step * 1.001), 1) for side in scale]
        cell, origin = np.array(factors) * step, box[:2] // step * step
        area = Window(*origin.tolist(), *(box[2:] - origin).tolist())
        stored = StoredBlocks(raster, bands).among(raster.chunks(area, step, cell.tolist()))
        if not stored:
            return None

        if radiometry is None:
            radiometry = radiometry_of(raster, bands)
        shape = math.ceil(area.height / cell[1]), math.ceil(area.width / cell[0])
        pixels, coverage = np.zeros((3, *shape), np.uint8), np.zeros(shape, np.uint8)
        for window in stored:
            colours, valid = _read_chunk(raster, bands, radiometry, window, step)
            planes = [_shrunk(plane, factors) for plane in colours]
            left, top = (np.array([window.col_off, window.row_off]) - origin) // cell
            place = np.s_[top : top + planes[0].shape[0], left : left + planes[0].shape[1]]
            for channel, plane in zip(pixels, cycle(planes)):
                channel[place] = plane
            coverage[place] = 255 if valid is None else _shrunk(valid * np.uint8(255), factors)

        if _may_have_collar(raster, bands, radiometry):
            collar = find_collar(pixels, lambda: _has_white_corner(raster, bands, radiometry))
            if collar is not None:
                coverage *= ~collar
    if coverage.min() == 255:
        return _Canvas(pixels, None, origin, cell)
    # Specks of nodata are mostly burnt-out roofs or deep shadows, and look best as they are.
    pixels *= ~wide_areas(coverage == 0)
    return _Canvas(pixels, coverage, origin, cell)


def _read_chunk(
    raster: Raster, bands: Bands, radiometry: Radiometry, window: Window, step: int
) -> tuple[Bytes, Mask | None]:
    values = raster.read(bands, window, step)
    valid = raster.valid(bands, window, step, values)
    opacity = None
    if radiometry.alpha_band:
        opacity = raster.read([radiometry.alpha_band], window, step)[0]
    elif radiometry.palette is not None:
        opacity = np.take(radiometry.palette[3], values[0], mode="clip")
    if opacity is not None:
        valid = opacity > 0 if valid is None else valid & (opacity > 0)
    return radiometry.to_bytes(values), None if valid is None or valid.all() else valid


def _shrunk(plane: Bytes, factors: list[int]) -> Bytes:
    if factors == [1, 1]:
        return plane
    return np.asarray(Image.fromarray(plane).reduce((factors[0], factors[1])))


def _may_have_collar(raster: Raster, bands: Bands, radiometry: Radiometry) -> bool:
    """A flat 0 is a true value in a palette, or in a single band that names another as nodata."""
    return radiometry.palette is None and (len(bands) == 3 or raster.dataset.nodata in (None, 0))


def _has_white_corner(raster: Raster, bands: Bands, radiometry: Radiometry) -> bool:
    grey = corner_grey(raster, bands)
    return grey is not None and bool(radiometry.to_bytes(np.array([grey]))[0] >= 255 - FLAT)


def _valid_fractions(canvas: _Canvas | None, boxes: Boxes) -> NDArray[np.float32]:
    if canvas is None or canvas.coverage is None:
        return np.full(len(boxes), canvas is not None, np.float32)
    shares = [canvas.coverage[place].mean() / 255 for place in canvas.slices(boxes)]
    return np.array(shares, np.float32)


def _filled(shares: NDArray[np.floating], size: int) -> NDArray[np.int64]:
    """[..., 2] columns and rows of a tile that show the scene. The rest is padding."""
    return np.maximum(np.rint(size * shares), 1).astype(np.int64)


def _cut(
    scene: Scene,
    canvas: _Canvas | None,
    boxes: Boxes,
    size: int,
    filled: NDArray[np.int64],
    padding: Padding,
) -> Bytes:
    # A view of planes: GDAL gives those and the encoder takes them, so nothing is interleaved.
    tiles = np.zeros((len(boxes), 3, size, size), np.uint8)
    north_up = np.s_[:: -1 if scene.flip_rows else 1, :: -1 if scene.flip_cols else 1]
    if canvas:
        places = canvas.slices(boxes)
        for tile, place, (across, down) in zip(tiles, places, filled.tolist(), strict=True):
            planes = _resized(canvas.pixels[:, *place][:, *north_up], (across, down))
            if padding == "mirror" and min(across, down) < size:
                planes = np.pad(planes, [(0, 0), (0, size - down), (0, size - across)], "symmetric")
            tile[:, : planes.shape[1], : planes.shape[2]] = planes
    return tiles.transpose(0, 2, 3, 1)


def _resized(planes: Bytes, size: tuple[int, int]) -> Bytes:
    if planes.shape[:0:-1] == size:
        return planes
    return np.array([Image.fromarray(p).resize(size, Image.Resampling.BILINEAR) for p in planes])


def _ground_sizes(scene: Scene, boxes: Boxes, filled: NDArray[np.int64]) -> NDArray[np.float32]:
    """Metres per model pixel at each tile's centre: the geometric mean of across and down."""
    pixel = scene.georeference.pixel_shape(*((boxes[:, :2] + boxes[:, 2:]) / 2).T)
    source_pixels = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    sizes = np.sqrt(pixel.width * pixel.height * source_pixels / filled.prod(axis=1))
    return np.where(sizes > 0, sizes, scene.gsd_m).astype(np.float32)  # A centre may be in space.
