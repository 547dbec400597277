"""Cuts a unit into tiles that are ready for the model."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from rsic_batch.errors import InputError
from rsic_batch.scenes.canvas import Canvas, read_canvas
from rsic_batch.scenes.curves import Bytes
from rsic_batch.scenes.footprints import footprints
from rsic_batch.scenes.grid import Boxes, hull
from rsic_batch.scenes.scene import Scene, Unit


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


def read_unit(scene: Scene, unit: Unit) -> Tiles:
    rows, cols = scene.tiles_in(unit)
    boxes, size = scene.grid.boxes(rows, cols), scene.tile_size
    canvas = read_canvas(scene, hull(boxes), (scene.grid.x.span / size, scene.grid.y.span / size))
    valid_fraction = _valid_fractions(canvas, boxes)
    kept = np.flatnonzero(valid_fraction)
    geometry = footprints(scene.placement, boxes[kept])
    on_earth = ~shapely.is_empty(geometry)
    kept = kept[on_earth]
    boxes, filled = boxes[kept], _filled_size(scene, size)
    sides = boxes[:, 2:] - boxes[:, :2]
    return Tiles(
        pixels=_cut(scene, canvas, boxes, size, filled),
        tile_id=[f"{scene.id}_{r}_{c}" for r, c in zip(rows[kept], cols[kept], strict=True)],
        col_off=boxes[:, 0].astype(np.int32),
        row_off=boxes[:, 1].astype(np.int32),
        width=sides[:, 0].astype(np.int32),
        height=sides[:, 1].astype(np.int32),
        bands=[",".join(map(str, scene.bands))] * len(kept),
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

    It fills the square, unless `pad` asks to keep the window's shape on the ground.
    """
    box = np.array([col_off, row_off, col_off + width, row_off + height], np.int64)
    if min(width, height) < 1 or box.min() < 0 or (box[2:] > scene.box[2:]).any():
        raise InputError(
            f"{scene.name} has no window of {width} x {height} pixels at column {col_off}, "
            f"row {row_off}. Check that it is the file that the layer was made from."
        )
    shape = np.array([width / scene.grid.x.span, height / scene.grid.y.span]) if pad else np.ones(2)
    across, down = np.maximum(np.rint(size * shape / shape.max()), 1).astype(int).tolist()
    canvas = read_canvas(scene, box, (width / across, height / down))
    return np.asarray(_cut(scene, canvas, box[None], size, (across, down))[0])


def _valid_fractions(canvas: Canvas | None, boxes: Boxes) -> NDArray[np.float32]:
    if canvas is None or canvas.coverage is None:
        return np.full(len(boxes), canvas is not None, np.float32)
    shares = [canvas.coverage[place].mean() / 255 for place in canvas.slices(boxes)]
    return np.array(shares, np.float32)


def _filled_size(scene: Scene, size: int) -> tuple[int, int]:
    """The columns and rows of a tile that show the scene. The rest pads a scene that is smaller."""
    across, down = (min(axis.length / axis.span, 1) for axis in (scene.grid.x, scene.grid.y))
    return max(round(size * across), 1), max(round(size * down), 1)


def _cut(
    scene: Scene, canvas: Canvas | None, boxes: Boxes, size: int, filled: tuple[int, int]
) -> Bytes:
    # A view of planes: GDAL gives those and the encoder takes them, so nothing is interleaved.
    tiles = np.zeros((len(boxes), 3, size, size), np.uint8)
    north_up = np.s_[:: -1 if scene.flip_rows else 1, :: -1 if scene.flip_cols else 1]
    if canvas:
        for tile, place in zip(tiles, canvas.slices(boxes), strict=True):
            tile[:, : filled[1], : filled[0]] = _resized(
                canvas.pixels[:, *place][:, *north_up], filled
            )
    return tiles.transpose(0, 2, 3, 1)


def _resized(planes: Bytes, size: tuple[int, int]) -> Bytes:
    if planes.shape[:0:-1] == size:
        return planes
    return np.array([Image.fromarray(p).resize(size, Image.Resampling.BILINEAR) for p in planes])


def _ground_sizes(scene: Scene, boxes: Boxes, filled: tuple[int, int]) -> NDArray[np.float32]:
    """Metres per model pixel at each tile's centre: the geometric mean of across and down."""
    pixel = scene.placement.pixel_shape(*((boxes[:, :2] + boxes[:, 2:]) / 2).T)
    source_pixels = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    sizes = np.sqrt(pixel.width * pixel.height * source_pixels / (filled[0] * filled[1]))
    return np.where(sizes > 0, sizes, scene.gsd_m).astype(np.float32)  # A centre may be in space.
