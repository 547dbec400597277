"""How a file stores its pixels, and so how to read them with the least decoding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product, starmap

import numpy as np
from rasterio import DatasetReader
from rasterio.enums import Compression, Interleaving
from rasterio.windows import Window

from rsic_batch.errors import InputError
from rsic_batch.scenes.settings import MAX_BLOCK_BYTES

_CHUNK_PIXELS = 2**21
_CHUNK_WIDTH = 4096
_MOST_AVERAGED = 16  # Averaging more source pixels a side than this changes nothing visible.


def in_strips(dataset: DatasetReader) -> bool:
    return bool(dataset.block_shapes[0][1] >= dataset.width)


def check_readable(dataset: DatasetReader, name: str) -> None:
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{name} holds complex numbers, not a picture. Give optical imagery.")
    height, width = dataset.block_shapes[0]
    bands_in_block = dataset.count if dataset.interleaving == Interleaving.pixel else 1
    size = height * width * bands_in_block * np.dtype(dataset.dtypes[0]).itemsize
    if size > MAX_BLOCK_BYTES:
        raise InputError(
            f"{name} is stored in blocks of {size / 2**20:,.0f} MB, and the limit is "
            f"{MAX_BLOCK_BYTES // 2**20} MB. Rewrite it with gdal_translate -of COG."
        )


def decimation(dataset: DatasetReader, band: int, scale: float) -> int:
    """How many times smaller GDAL should deliver pixels that are wanted `scale` times smaller."""
    if scale < 1.9:
        return 1
    steps = [1, *dataset.overviews(band)]
    if dataset.driver == "GTiff" and dataset.compression == Compression.jpeg:
        steps += [2, 4, 8]  # libjpeg decodes straight to these sizes.
    if dataset.driver == "VRT":
        # Its members' overviews are used if they have any. If not, enough is left to average.
        steps.append(2 ** int(math.log2(max(scale / 2, 1))))
    stored = max(step for step in steps if step <= scale * 1.05)
    return stored * math.ceil(scale / stored / _MOST_AVERAGED)


def chunks(
    dataset: DatasetReader, area: Window, step: int, cell: Sequence[int]
) -> Iterator[Window]:
    """Wide bands of bounded size that cover `area`, in whole cells of source pixels.

    They run down before across, so that the blocks two bands share are still in GDAL's cache.
    """
    width = area.width if in_strips(dataset) else min(area.width, _CHUNK_WIDTH * step)
    width = math.ceil(width / cell[0]) * cell[0]
    height = math.ceil(_CHUNK_PIXELS * step**2 / width / cell[1]) * cell[1]
    (top, bottom), (left, right) = area.toranges()
    for col, row in product(range(left, right, width), range(top, bottom, height)):
        yield Window(col, row, min(width, right - col), min(height, bottom - row))


class StoredBlocks:
    """Tells where a sparse GeoTIFF has nothing stored, from its table of offsets."""

    def __init__(self, dataset: DatasetReader, bands: Sequence[int]) -> None:
        self._dataset = dataset
        self._bands = bands[:1] if dataset.interleaving == Interleaving.pixel else bands
        self._height, self._width = dataset.block_shapes[0]
        self._has_table = dataset.driver == "GTiff"
        if self._has_table and self._height == 1 and self._has(0, 0, bands[0]):
            # GDAL presents one huge strip as rows, of which only the first has an offset.
            self._has_table = self._has(1, 0, bands[0])

    def any_under(self, col: int, row: int, width: int, height: int) -> bool:
        rows = range(row // self._height, (row + height - 1) // self._height + 1)
        cols = range(col // self._width, (col + width - 1) // self._width + 1)
        return not self._has_table or any(starmap(self._has, product(rows, cols, self._bands)))

    def among(self, windows: Iterable[Window]) -> list[Window]:
        stored = []
        for window in windows:
            if self.any_under(*window.flatten()):
                stored.append(window)
            else:  # A table that cannot be read looks empty too, but makes this raise.
                last = Window(window.col_off, window.row_off + window.height - 1, 1, 1)
                self._dataset.read(self._bands[0], window=last)
        return stored

    def _has(self, row: int, col: int, band: int) -> bool:
        return bool(self._dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=band))
