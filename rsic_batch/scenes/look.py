"""Decides, once for a whole scene, how its stored values become colours and opacity."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.enums import ColorInterp

from rsic_batch.scenes.bands import tagged_alpha
from rsic_batch.scenes.curves import DARK_MEDIAN, Bytes, Stretch, fit_stretch
from rsic_batch.scenes.gdal import open_raster
from rsic_batch.scenes.sampling import corner_grey, sample_pixels
from rsic_batch.scenes.scene import Scene

_GLANCE_PATCHES = 5


@dataclass(frozen=True, eq=False)
class Look:
    """With no stretch and no palette, values are 8-bit already and stay as they are."""

    stretch: Stretch | None = None
    palette: Bytes | None = None  # [4, entries]: red, green, blue, opacity
    alpha_band: int | None = None

    def to_bytes(self, values: NDArray[Any]) -> Bytes:
        """[1 or 3, H, W] stored values to [1 or 3, H, W] colours."""
        if self.palette is not None:
            return np.take(self.palette[:3], values[0], axis=1, mode="clip")
        if self.stretch:
            return self.stretch(values)
        if values.dtype == np.uint8:
            return values
        return np.asarray(np.fmin(np.fmax(values, 0), 255).astype(np.uint8))

    def to_rgb(self, values: NDArray[Any]) -> Bytes:
        """[1 or 3, H, W] stored values to an [H, W, 3] picture."""
        return np.dstack(list(np.broadcast_to(self.to_bytes(values), (3, *values.shape[1:]))))


@lru_cache(maxsize=64)
def scene_look(scene: Scene) -> Look:
    """It depends on the file alone, so every worker finds the same one."""
    with open_raster(scene.source, placed=False) as dataset:
        return look_of(dataset, scene.bands)


def look_of(dataset: DatasetReader, bands: tuple[int, ...]) -> Look:
    if len(bands) == 1 and dataset.colorinterp[bands[0] - 1] == ColorInterp.palette:
        return Look(palette=_palette(dataset, bands[0]))
    alpha = tagged_alpha(dataset, bands)
    is_8_bit = dataset.dtypes[bands[0] - 1] == "uint8"
    if is_8_bit and not alpha:  # The usual scene, which a glance settles.
        glance = sample_pixels(dataset, bands, None, 255, _GLANCE_PATCHES)
        if not glance.size or np.median(glance) >= DARK_MEDIAN:
            return Look()
    corner = corner_grey(dataset, bands)
    sample = sample_pixels(dataset, bands, alpha, corner)
    if alpha and _is_opacity(sample[-1]):
        sample = sample[:, sample[-1] > 0]
    else:
        alpha = None
    return Look(fit_stretch(sample[: len(bands)], corner), alpha_band=alpha)


def _palette(dataset: DatasetReader, band: int) -> Bytes:
    colours = dataset.colormap(band)
    return np.array([colours[index] for index in range(len(colours))], np.uint8).T.copy()


def _is_opacity(band: NDArray[Any]) -> bool:
    """Real opacity is mostly full. GDAL tags any fourth band as alpha, NAIP's infrared too."""
    shown = band[band > 0]
    return not shown.size or bool((shown == shown.max()).mean() > 0.5)
