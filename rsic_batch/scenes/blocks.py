"""How a file stores its pixels, and so how to read them with the least decoding."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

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


def is_unwritten(dataset: DatasetReader, bands: Sequence[int], window: Window) -> bool:
    """True if a sparse GeoTIFF stores no block under the window."""
    if dataset.driver != "GTiff":
        return False

    def stored(row: int, col: int, band: int) -> bool:
        return bool(dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=band))

    height, width = dataset.block_shapes[0]
    (top, bottom), (left, right) = window.toranges()
    rows = range(top // height, (bottom - 1) // height + 1)
    cols = range(left // width, (right - 1) // width + 1)
    if any(stored(*block) for block in product(rows, cols, bands)):
        return False
    if height == 1 and stored(0, 0, bands[0]) and not stored(1, 0, bands[0]):
        return False  # One huge strip, which GDAL presents as rows that have no offsets.
    # A table of offsets that cannot be read looks the same as an empty one, but makes this raise.
    dataset.read(bands[0], window=Window(right - 1, bottom - 1, 1, 1))
    return True
