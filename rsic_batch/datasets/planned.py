"""The very pixels that a model was given for a layer's rows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsic_batch.datasets.example import Example, in_threads, load_image
from rsic_batch.scenes import Scene, read_unit


def as_captioned(examples: Sequence[Example], size: int) -> list[NDArray[np.uint8]]:
    """As `load_image` of each, but a tile of its scene's grid is cut from its whole work unit.

    Alone it would differ a little, in how it is resampled and in what is taken for nodata.
    """
    units: dict[tuple[Scene, int], list[int]] = defaultdict(list)
    for index, cut in enumerate(example.cut for example in examples):
        if cut and cut.scene and (number := _unit_of(cut.scene, cut.window)) is not None:
            units[cut.scene, number].append(index)
    pixels = {}
    for (scene, number), indexes in units.items():
        tiles = read_unit(scene.model_copy(update={"tile_size": size}), scene.unit(number))
        windows = zip(tiles.col_off, tiles.row_off, tiles.width, tiles.height, strict=True)
        by_window = dict(zip(windows, tiles.pixels, strict=True))
        for index in indexes:
            if (cut := examples[index].cut) and cut.window in by_window:
                pixels[index] = by_window[cut.window].copy()
    others = [index for index in range(len(examples)) if index not in pixels]
    loaded = in_threads(lambda example: load_image(example, size), [examples[i] for i in others])
    pixels |= dict(zip(others, loaded, strict=True))
    return [pixels[index] for index in range(len(examples))]


def _unit_of(scene: Scene, window: tuple[int, int, int, int]) -> int | None:
    """None if the window is no tile, as when the scene was opened without its layer's settings."""
    grid, (left, top, width, height) = scene.grid, window
    row, col = -(-top // grid.y.stride), -(-left // grid.x.stride)
    if grid.boxes(np.array(row), np.array(col)).tolist() != [left, top, left + width, top + height]:
        return None
    return row // grid.unit_rows * grid.units_across + col // grid.unit_cols
