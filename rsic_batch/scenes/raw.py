"""Stored pixel values, and which of them the file declares to be data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.enums import MaskFlags
from rasterio.windows import Window

Mask = NDArray[np.bool_]
_UNDECLARED_FILL = -9999  # No imagery goes this low; -9999, -32768 and -3.4e38 are common fills.


def read_values(
    dataset: DatasetReader, bands: Sequence[int], window: Window, step: int = 1
) -> NDArray[Any]:
    """[bands, H, W], `step` times smaller than the window."""
    return np.asarray(dataset.read(bands, window=window, out_shape=_shape(window, step)))


def declared_valid(
    dataset: DatasetReader, bands: Sequence[int], window: Window, step: int, values: NDArray[Any]
) -> Mask | None:
    """By nodata value, NaN and mask band; None if the file has no way to mark a pixel.

    Nodata is found in `values`, since asking GDAL for that mask would read the pixels again.
    """
    masks = []
    nodata = dataset.nodatavals[bands[0] - 1]
    if nodata is not None and not math.isnan(nodata):
        # One band at the nodata value is a deep shadow or a bright roof, not a hole.
        masks.append((values != (int(nodata) if nodata.is_integer() else nodata)).any(axis=0))
    if values.dtype.kind != "u":
        masks.append(((values > _UNDECLARED_FILL) & np.isfinite(values)).all(axis=0))
    if dataset.mask_flag_enums[bands[0] - 1] == [MaskFlags.per_dataset]:
        masks.append(
            dataset.read_masks(bands[0], window=window, out_shape=_shape(window, step)) > 0
        )
    return np.logical_and.reduce(masks) if masks else None


def _shape(window: Window, step: int) -> tuple[int, int]:
    return math.ceil(window.height / step), math.ceil(window.width / step)
