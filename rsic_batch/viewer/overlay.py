"""Colour the layer's tiles in map pictures, so that the browser never holds a million shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from rsic_batch.layer.colours import Colour
from rsic_batch.viewer.labels import FAILED, PENDING, Labels
from rsic_batch.viewer.mercator import PIXELS

# viewer.css has the same colours, for the legends.
_HEAT = [(59, 15, 112), (183, 55, 121), (252, 137, 97), (252, 253, 191)]
_HATCHES = {PENDING: (203, 213, 225), FAILED: (255, 82, 82)}
_HIT = (255, 214, 10)
_MISS = [(70, 82, 104, 150), (8, 12, 20, 110), (8, 12, 20, 110)]


class Palette(NamedTuple):
    kinds: NDArray[np.integer]  # For each tile.
    inks: NDArray[np.uint8]  # [kinds, 3, 4]: the RGBA of a dot, of a tile's inside and of its edge.


def by_class(class_numbers: NDArray[np.int32], colours: Sequence[Colour]) -> Palette:
    return Palette(class_numbers, _inks(colours, (190, 64, 210)))


def by_score(shades: NDArray[np.uint8], heat: bool) -> Palette:
    """Hits are lit, or with `heat` coloured by their shade from 1 to 255. The rest are dimmed."""
    if heat:
        stops = np.linspace(1, 255, len(_HEAT))
        ramp = [np.interp(np.arange(256), stops, channel) for channel in np.transpose(_HEAT)]
        inks = _inks(np.transpose(ramp), (245, 160, 225))
    else:
        inks = _inks([_HIT] * 256, (235, 12, 255))
    inks[0] = _MISS
    return Palette(shades, inks)


def draw_overlay(labels: Labels, palette: Palette) -> Image.Image:
    """Ground that has no captions yet, or whose captions failed, is hatched."""
    rows = labels.rows
    strokes = labels.outlined.astype(np.uint8) + (labels.outlined & _edges(rows))
    pixels = np.zeros(rows.shape, np.uint32)  # A pixel's four bytes move as one.
    if (tiles := rows >= 0).any():
        kinds = palette.kinds.take(rows, mode="clip").astype(np.int32)
        pixels = palette.inks.view(np.uint32).take(3 * kinds + strokes) * tiles
    for label, colour in _HATCHES.items():
        if (hatched := rows == label).any():
            down, across = np.nonzero(hatched)
            stripes = np.where((down + across) % 32 < 5, 2, strokes[hatched])
            pixels[hatched] = _inks([colour], (0, 40, 200)).view(np.uint32).take(stripes)
    picture = Image.fromarray(pixels.view(np.uint8).reshape(*rows.shape, 4))
    return picture.reduce(len(rows) // PIXELS)


def _inks(colours: ArrayLike, opacities: tuple[int, int, int]) -> NDArray[np.uint8]:
    rgb = np.reshape(colours, (-1, 1, 3))
    inks = np.empty((len(rgb), 3, 4), np.uint8)
    inks[..., :3], inks[..., 3] = rgb, opacities
    return inks


def _edges(rows: NDArray[np.int32], width: int = 2) -> NDArray[np.bool_]:
    """The pixels that are this near to another label."""
    edges = np.zeros(rows.shape, bool)
    for labels, found in (rows, edges), (rows.T, edges.T):
        differs = labels[width:] != labels[:-width]
        found[width:] |= differs
        found[:-width] |= differs
    return edges
