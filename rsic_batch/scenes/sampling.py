"""A few of a scene's pixels, the same ones in every process, to judge the whole scene by."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.windows import Window

from rsic_batch.scenes.blocks import StoredBlocks, in_strips
from rsic_batch.scenes.gdal import GDAL_ERRORS
from rsic_batch.scenes.raw import declared_valid, read_values

_PATCH = 256
_PATCH_SAMPLES = 4000
_SEARCH_LIMIT = 20  # In a mostly empty scene, patches tried for each one that is wanted.
_CORNER = 4


def sample_pixels(
    dataset: DatasetReader,
    bands: Sequence[int],
    alpha: int | None,
    fill: float | None,
    patches: int = 48,
) -> NDArray[Any]:
    """[bands + alpha, N] values from all over the scene, without nodata, black or `fill`."""
    longest = max(dataset.shape)
    step = max([1, *(s for s in dataset.overviews(bands[0]) if longest / s >= 4 * _PATCH)])
    wanted = [*bands, alpha] if alpha else list(bands)
    found = []
    for tried, window in enumerate(_patches(dataset, bands, step)):
        try:
            values = read_values(dataset, wanted, window, step)
            valid = declared_valid(dataset, bands, window, step, values[: len(bands)])
        except GDAL_ERRORS:
            _pass_over_local_damage(dataset)
            continue
        thinned = np.s_[:: values[0].size // _PATCH_SAMPLES | 1]  # Odd, so it visits all columns.
        values = values.reshape(len(wanted), -1)[:, thinned]
        colours = values[: len(bands)]
        keep = (colours != 0).any(axis=0) & (colours != (fill or 0)).any(axis=0)
        keep &= True if valid is None else valid.ravel()[thinned]
        if keep.any():
            found.append(values[:, keep])
        if len(found) >= patches or (found and tried >= patches * _SEARCH_LIMIT):
            break
    return np.concatenate(found or [np.empty((len(wanted), 0))], axis=1)


def corner_grey(dataset: DatasetReader, bands: Sequence[int]) -> float | None:
    """The value of the brightest corner that is one flat grey, as a white collar's would be."""
    width, height = min(_CORNER, dataset.width), min(_CORNER, dataset.height)
    greys = []
    for row in (0, dataset.height - height):
        for col in (0, dataset.width - width):
            try:
                values = read_values(dataset, bands, Window(col, row, width, height))
            except GDAL_ERRORS:
                _pass_over_local_damage(dataset)
                continue
            jpeg_noise = 1 if values.dtype == np.uint8 else 0
            if float(values.max()) - float(values.min()) <= jpeg_noise:
                greys.append(float(values.max()))
    return max(greys, default=None)


def _patches(dataset: DatasetReader, bands: Sequence[int], step: int) -> Iterator[Window]:
    """Every stored patch once, in an order that spreads the first few over the scene."""
    width = dataset.width if in_strips(dataset) else min(_PATCH * step, dataset.width)
    height = math.ceil(_PATCH**2 * step / width) * step
    across = math.ceil(dataset.width / width)
    count = across * math.ceil(dataset.height / height)
    jump = next(n for n in range(round(count * 0.618), 2 * count + 1) if math.gcd(n, count) == 1)
    stored, (rows, cols) = StoredBlocks(dataset, bands), dataset.shape
    for index in range(count):
        down, right = divmod(index * jump % count, across)
        col, row = right * width, down * height
        patch = col, row, min(width, cols - col), min(height, rows - row)
        if stored.any_under(*patch):
            yield Window(*patch)


def _pass_over_local_damage(dataset: DatasetReader) -> None:
    """Damage on a disk is the same for every worker, and should fail only the units it touches.

    A failed request is not: passing over it would give this worker a stretch of its own.
    """
    if any(file.startswith("/vsi") for file in dataset.files):
        raise
