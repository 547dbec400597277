"""Reads part of a scene into one 8-bit picture, at less than twice the model's resolution.

Source pixels pass through in wide bands and are shrunk at once, so memory depends on the number
of tiles and not on how fine the imagery is.
"""

import math
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio import DatasetReader
from rasterio.windows import Window

from rsic_batch.scenes.blocks import StoredBlocks, chunks, decimation
from rsic_batch.scenes.collar import find_collar, wide_areas
from rsic_batch.scenes.curves import Bytes
from rsic_batch.scenes.gdal import open_raster
from rsic_batch.scenes.grid import Boxes
from rsic_batch.scenes.look import Look, look_of, scene_look
from rsic_batch.scenes.raw import Mask, declared_valid, read_values
from rsic_batch.scenes.sampling import corner_grey
from rsic_batch.scenes.scene import Scene


@dataclass(frozen=True)
class Canvas:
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


def read_canvas(scene: Scene, box: Boxes, scale: tuple[float, float]) -> Canvas | None:
    """`scale` is source pixels per model pixel, across and down. None if nothing is stored."""
    with open_raster(scene.source, placed=False) as dataset:
        step = decimation(dataset, scene.bands[0], min(scale))
        factors = [max(int(side / step * 1.001), 1) for side in scale]
        cell, origin = np.array(factors) * step, box[:2] // step * step
        area = Window(*origin.tolist(), *(box[2:] - origin).tolist())
        stored = StoredBlocks(dataset, scene.bands).among(
            chunks(dataset, area, step, cell.tolist())
        )
        if not stored:
            return None

        # A scene that is read whole needs no cached look, and its sample is then decoded only once.
        look = look_of(dataset, scene.bands) if (box == scene.box).all() else scene_look(scene)
        shape = math.ceil(area.height / cell[1]), math.ceil(area.width / cell[0])
        pixels, coverage = np.zeros((3, *shape), np.uint8), np.zeros(shape, np.uint8)
        for window in stored:
            colours, valid = _read_chunk(dataset, scene.bands, look, window, step)
            planes = [_shrunk(plane, factors) for plane in colours]
            left, top = (np.array([window.col_off, window.row_off]) - origin) // cell
            place = np.s_[top : top + planes[0].shape[0], left : left + planes[0].shape[1]]
            for channel, plane in zip(pixels, cycle(planes)):
                channel[place] = plane
            coverage[place] = 255 if valid is None else _shrunk(valid * np.uint8(255), factors)

        if _may_have_collar(dataset, scene.bands, look):
            collar = find_collar(pixels, lambda: _has_white_corner(dataset, scene.bands, look))
            if collar is not None:
                coverage *= ~collar
    if coverage.min() == 255:
        return Canvas(pixels, None, origin, cell)
    # Specks of nodata are mostly burnt-out roofs or deep shadows, and look best as they are.
    pixels *= ~wide_areas(coverage == 0)
    return Canvas(pixels, coverage, origin, cell)


def _read_chunk(
    dataset: DatasetReader, bands: tuple[int, ...], look: Look, window: Window, step: int
) -> tuple[Bytes, Mask | None]:
    values = read_values(dataset, bands, window, step)
    valid = declared_valid(dataset, bands, window, step, values)
    opacity = None
    if look.alpha_band:
        opacity = read_values(dataset, [look.alpha_band], window, step)[0]
    elif look.palette is not None:
        opacity = np.take(look.palette[3], values[0], mode="clip")
    if opacity is not None:
        valid = opacity > 0 if valid is None else valid & (opacity > 0)
    return look.to_bytes(values), None if valid is None or valid.all() else valid


def _shrunk(plane: Bytes, factors: list[int]) -> Bytes:
    if factors == [1, 1]:
        return plane
    return np.asarray(Image.fromarray(plane).reduce((factors[0], factors[1])))


def _may_have_collar(dataset: DatasetReader, bands: tuple[int, ...], look: Look) -> bool:
    """A flat 0 is a true value in a palette, or in a single band that names another as nodata."""
    return look.palette is None and (len(bands) == 3 or dataset.nodata in (None, 0))


def _has_white_corner(dataset: DatasetReader, bands: tuple[int, ...], look: Look) -> bool:
    grey = corner_grey(dataset, bands)
    return grey is not None and bool(look.to_bytes(np.array([grey]))[0] >= 254)
