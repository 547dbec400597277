"""Turns a scene's stored values into the 8-bit colours of an ordinary aerial photo."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.enums import ColorInterp

from rsic_batch.scenes.bands import tagged_alpha
from rsic_batch.scenes.gdal import open_raster
from rsic_batch.scenes.sampling import corner_grey, sample_pixels
from rsic_batch.scenes.scene import Scene

Bytes = NDArray[np.uint8]
# Stretched data stays clear of 0 and 255, which are left to mean a collar.
_DARKEST, _BRIGHTEST = 16, 240
_LOWEST_MEDIAN = 0.3
_STRONGEST_GAMMA = 0.5
_LEAST_CONTRAST = 0.8


@dataclass(frozen=True)
class Stretch:
    """One curve for all bands, so that colours keep their balance."""

    black: float
    white: float
    gamma: float
    collar: float = math.inf

    @classmethod
    def fit(cls, values: NDArray[Any], collar: float = math.inf) -> "Stretch":
        black, median, white = map(float, np.percentile(values, [0.2, 50, 99.8]))
        # Open water or a bare field must stay flat, not have its noise blown up.
        missing = max(_LEAST_CONTRAST * abs(median) - (white - black), 1e-9)
        black, white = black - missing / 2, white + missing / 2
        # Sensor values are linear, and a few clouds or roofs leave the rest dark without a gamma.
        level = min(max((median - black) / (white - black), 1e-3), _LOWEST_MEDIAN)
        gamma = max(math.log(_LOWEST_MEDIAN) / math.log(level), _STRONGEST_GAMMA)
        return cls(black, white, gamma, collar)

    def __call__(self, values: NDArray[Any]) -> Bytes:
        if values.dtype in (np.uint8, np.uint16):
            return np.take(_table(self), values)
        with np.errstate(all="ignore"):  # Fill values overflow, and NaN has no 8-bit form.
            level = (values.astype(np.float32) - self.black) / (self.white - self.black)
            level = np.fmin(np.fmax(level, 0), 1) ** self.gamma
        result = (level * (_BRIGHTEST - _DARKEST) + (_DARKEST + 0.5)).astype(np.uint8)
        result[values == 0] = 0
        result[values >= self.collar] = 255
        return np.asarray(result)


@lru_cache(maxsize=16)
def _table(stretch: Stretch) -> Bytes:
    return stretch(np.arange(2**16))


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
        return np.dstack(np.broadcast_to(self.to_bytes(values), (3, *values.shape[1:])))


@lru_cache(maxsize=64)
def scene_look(scene: Scene) -> Look:
    """It depends on the file alone, so every worker finds the same one."""
    if scene.plain_rgb:
        return Look()
    bands = scene.bands
    with open_raster(scene.source) as dataset:
        if len(bands) == 1 and dataset.colorinterp[bands[0] - 1] == ColorInterp.palette:
            return Look(palette=_palette(dataset, bands[0]))
        alpha = tagged_alpha(dataset, bands)
        is_8_bit = dataset.dtypes[bands[0] - 1] == "uint8"
        grey = None if is_8_bit else corner_grey(dataset, bands)
        sample = sample_pixels(dataset, bands, alpha, fill=grey)
    if alpha and _is_opacity(sample[-1]):
        sample = sample[:, sample[-1] > 0]
    else:
        alpha = None
    colours = sample[: len(bands)]
    if not colours.size:  # The scene is empty, or all of one value.
        colours = np.array([grey or 255])
    if is_8_bit or _holds_8_bit_values(colours):
        return Look(alpha_band=alpha)
    is_white = grey is not None and grey >= colours.max() and (sample.size or grey == 2**16 - 1)
    return Look(Stretch.fit(colours, grey if grey and is_white else math.inf), alpha_band=alpha)


def _palette(dataset: DatasetReader, band: int) -> Bytes:
    colours = dataset.colormap(band)
    return np.array([colours[index] for index in range(len(colours))], np.uint8).T.copy()


def _is_opacity(band: NDArray[Any]) -> bool:
    """Real opacity is mostly full. GDAL tags any fourth band as alpha, NAIP's infrared too."""
    shown = band[band > 0]
    return not shown.size or bool((shown == shown.max()).mean() > 0.5)


def _holds_8_bit_values(colours: NDArray[Any]) -> bool:
    """Reflectance can pass 1 over cloud, and radiance in the tens has fractions."""
    is_whole = colours.dtype.kind != "f" or colours.max() > 128 or not (colours % 1).any()
    return bool(is_whole and colours.min() >= 0 and 16 < colours.max() <= 255)
