"""Draw the layer's tiles as map pictures, so that the browser never holds a million shapes."""

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_cdt

from rsic_batch.layer.colours import class_colour
from rsic_batch.layer.search.catalogue import Catalogue, Rows
from rsic_batch.viewer.mercator import PIXELS, MapTile

_SMALLEST_OUTLINE = 12  # Pixels. Smaller tiles are drawn as dots.
_MOST_OUTLINES = 20_000
_MARGIN = 16
_HIT, _MISS = (255, 214, 10), (8, 12, 20)


def draw_overlay(tiles: Catalogue, square: MapTile, hits: NDArray[np.bool_] | None) -> Image.Image:
    """Each tile in its class's colour or, during a search, hits lit and the rest dimmed."""
    rows = np.flatnonzero(tiles.near(square.bounds(_MARGIN)))
    if hits is None:
        kinds = tiles.class_numbers[rows]
        colours = [class_colour(name) for name in tiles.classes]
        fills, lines, dots = ([(*c, opacity) for c in colours] for opacity in (64, 210, 190))
    else:
        rows = rows[np.argsort(hits[rows], kind="stable")]  # Hits are drawn last, on top.
        kinds = hits[rows].astype(np.int32)
        fills, lines = [(*_MISS, 110), (*_HIT, 12)], [(*_MISS, 110), (*_HIT, 255)]
        dots = [(70, 82, 104, 150), (*_HIT, 235)]

    west, south, east, north = (edge[rows] for edge in tiles.bounds)
    widths = (east - west) / 360 * 2**square.z * PIXELS
    is_dot = widths < _SMALLEST_OUTLINE
    if (~is_dot).sum() > _MOST_OUTLINES:
        is_dot = widths < 4 * _SMALLEST_OUTLINE
    centres = square.to_pixels((west + east)[is_dot] / 2, (south + north)[is_dot] / 2)
    labels = _spread(*centres, kinds[is_dot], widths[is_dot])
    picture = Image.fromarray(np.array([*dots, (0, 0, 0, 0)], np.uint8)[labels])

    rows, kinds = rows[~is_dot], kinds[~is_dot]
    if not len(rows):
        return picture
    # Drawn at twice the size and reduced, since Pillow does not smooth lines.
    picture = picture.resize((2 * PIXELS, 2 * PIXELS), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(picture)
    for owner, corners in _outlines(tiles, rows, square):
        points = (2 * corners).ravel().tolist()
        pen.polygon(points, fills[kinds[owner]])
        pen.line(points, lines[kinds[owner]], width=2)
    return picture.reduce(2)


def _spread(
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    kinds: NDArray[np.int32],
    widths: NDArray[np.float64],
) -> NDArray[np.int32]:
    """For each pixel, the kind of the nearest dot that reaches it, or -1."""
    side = PIXELS + 2 * _MARGIN
    labels = np.full((side, side), -1, np.int32)
    column, row = (np.floor(value + _MARGIN).astype(int) for value in (x, y))
    shown = (np.minimum(column, row) >= 0) & (np.maximum(column, row) < side)
    if shown.any():
        labels[row[shown], column[shown]] = kinds[shown]
        distances, nearest = distance_transform_cdt(labels < 0, return_indices=True)
        reach = max(np.ceil(np.median(widths[:1000]) / 2), 2)
        labels = np.where(distances <= reach, labels[tuple(nearest)], -1)
    return labels[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def _outlines(
    tiles: Catalogue, rows: Rows, square: MapTile
) -> list[tuple[int, NDArray[np.float64]]]:
    """Each piece of each footprint: its place in `rows`, and its corners in pixels."""
    footprints = shapely.clip_by_rect(tiles.footprints(rows), *square.bounds(_MARGIN))
    pieces, owners = shapely.get_parts(footprints, return_index=True)
    lon, lat = shapely.get_coordinates(pieces).T
    corners = np.column_stack(square.to_pixels(lon, lat))
    rings = np.split(corners, shapely.get_num_coordinates(pieces).cumsum())
    return [(owner, ring) for owner, ring in zip(owners, rings, strict=False) if len(ring) > 2]
