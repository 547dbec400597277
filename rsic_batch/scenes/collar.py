"""Finds the black or white margin of a scene whose file does not declare it as missing data.

A collar is flat, which water, shadow and snow are not. Flatness is judged in cells.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsic_batch.scenes.raster import Mask

_CELL = 8
FLAT = 4  # Lossy compression may leave a flat area this far from pure black or white,
_RINGING = 12  # and this far near the edge of the picture.
_PURE = 1  # Within this, even one cell is flat. A deep shadow has cells within FLAT, but few.
_LARGE_HOLE = (224 // _CELL) ** 2  # cells


def find_collar(pixels: NDArray[np.uint8], has_white_corner: Callable[[], bool]) -> Mask | None:
    """The collar's pixels in a [3, H, W] part of a scene, or None if there are none.

    White counts only if a corner of the scene is white too, since roofs and snow can burn out.
    """
    # Two pixels of a cell, since one black pixel is common in shadows and a search is slow.
    rows, cols = (np.arange(0, side, _CELL * 2) for side in pixels.shape[1:])
    glance = np.concatenate(
        [
            pixels.take(rows + n, 1, mode="clip").take(cols + n, 2, mode="clip")
            for n in (0, _CELL - 1)
        ]
    )
    collar = None
    if (glance.max(axis=0) <= FLAT).any():
        collar = _flat_margin(pixels.max(axis=0), holes_too=True)
    if (glance.min(axis=0) >= 255 - FLAT).any() and has_white_corner():
        white = _flat_margin(255 - pixels.min(axis=0), holes_too=False)
        if white is not None:
            collar = white if collar is None else collar | white
    return collar


def dark_areas(values: NDArray[Any]) -> Mask | None:
    """[H, W] where [bands, H, W] stored whole numbers are a flat black, or None if nowhere."""
    if values.dtype.kind == "f" or (values[0, ::_CELL, ::_CELL] > FLAT).all():
        return None
    is_dark = np.logical_and.reduce((values >= 0) & (values <= FLAT))
    cells = _solid(_full_cells(is_dark))
    return is_dark & _around(cells, is_dark.shape) if cells.any() else None


def wide_areas(mask: Mask) -> Mask:
    """`mask` without its specks."""
    return mask & _around(_full_cells(mask), mask.shape)


def _flat_margin(distance: NDArray[np.uint8], holes_too: bool) -> Mask | None:
    """`distance` is how far each pixel is from the collar's colour."""
    cells = _full_cells(distance <= _PURE) | _solid(_full_cells(distance <= FLAT))
    if not cells.any():
        return None
    from scipy.ndimage import label  # Slow to import, and most scenes have no collar.

    regions, _ = label(cells)
    is_collar = holes_too & (np.bincount(regions.ravel()) >= _LARGE_HOLE)
    is_collar[np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])] = True
    is_collar[0] = False
    if not is_collar.any():
        return None
    return _around(is_collar[regions], distance.shape) & (distance <= _RINGING)


def _full_cells(mask: Mask) -> Mask:
    padded = np.pad(mask, [(0, -side % _CELL) for side in mask.shape], mode="edge")
    rows = np.logical_and.reduce(padded.reshape(-1, _CELL, padded.shape[1]), axis=1)
    return np.asarray(rows.reshape(len(rows), -1, _CELL).all(axis=2))


def _solid(cells: Mask) -> Mask:
    """Those that lie in a block of three by three."""
    windows = np.lib.stride_tricks.sliding_window_view
    middles = windows(np.pad(cells, 1), (3, 3)).all(axis=(2, 3))
    return np.asarray(windows(np.pad(middles, 1), (3, 3)).any(axis=(2, 3)))


def _around(cells: Mask, shape: tuple[int, ...]) -> Mask:
    """The pixels within two cells of the given ones: the reach of one JPEG block."""
    windows = np.lib.stride_tricks.sliding_window_view
    grown = windows(windows(np.pad(cells, 2), 5, axis=0).any(axis=-1), 5, axis=1).any(axis=-1)
    return np.asarray(grown.repeat(_CELL, axis=1).repeat(_CELL, axis=0)[: shape[0], : shape[1]])
