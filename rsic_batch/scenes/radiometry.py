"""How a scene's stored values become colours and opacity, decided once for the whole scene.

A tone curve brings them to the exposure of an ordinary 8-bit aerial photo. It is the same for all
bands, so that colours keep their balance, and comes from the same sample in every process. It maps
a collar to pure black or white, which is how collars are found later.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from rsic_batch.scenes.bands import Bands
from rsic_batch.scenes.collar import FLAT, dark_areas
from rsic_batch.scenes.raster import GDAL_ERRORS, Raster, StoredBlocks, open_raster
from rsic_batch.scenes.scene import Scene

Bytes = NDArray[np.uint8]
_DARK_MEDIAN = 50  # An 8-bit scene whose median is below this may be underexposed.
_HIGHLIGHT = 160
_NOISE = 1 / 400  # Lossy compression leaves a black collar this share of the range above zero.
_LOWEST_MEDIAN = 0.3
_STRONGEST_GAMMA = 0.5
_LEAST_CONTRAST = 0.8
_GLANCE_PATCHES = 5
_PATCH = 256
_PATCH_SAMPLES = 4000
_SEARCH_LIMIT = 20  # In a mostly empty scene, patches tried for each one that is wanted.
_CORNER = 4


@dataclass(frozen=True)
class Stretch:
    """`black` to `white` fills the 8-bit range. Values up to or from a collar's leave it."""

    black: float
    white: float
    gamma: float
    black_collar: float = 0
    white_collar: float = math.inf
    margin: int = 12  # Left free at both ends, so that clipped data is not taken for a collar.

    def __call__(self, values: NDArray[Any]) -> Bytes:
        if values.dtype in (np.uint8, np.uint16):
            return np.take(_table(self), values)
        with np.errstate(all="ignore"):  # Fill values overflow.
            level = (values.astype(np.float32) - self.black) / (self.white - self.black)
            level = np.fmin(np.fmax(level, 0), 1) ** self.gamma  # Unlike clip, these drop NaN.
        result = (level * (255 - 2 * self.margin) + (self.margin + 0.5)).astype(np.uint8)
        result[(values >= 0) & (values <= self.black_collar)] = 0
        result[values >= self.white_collar] = 255
        return np.asarray(result)


@lru_cache(maxsize=16)
def _table(stretch: Stretch) -> Bytes:
    return stretch(np.arange(2**16))


@dataclass(frozen=True, eq=False)
class Radiometry:
    """With no stretch and no palette, values are 8-bit already and stay as they are."""

    stretch: Stretch | None = None
    palette: Bytes | None = None  # [4, entries]: red, green, blue, opacity
    alpha_band: int | None = None

    def to_bytes(self, values: NDArray[Any]) -> Bytes:
        """[1 or 3, H, W] stored values to [1 or 3, H, W] colours."""
        if self.palette is not None:
            return np.take(self.palette[:3], values[0], axis=1, mode="clip")
        if self.stretch:
            colours, dark = self.stretch(values), dark_areas(values)
            return colours if dark is None else colours * ~dark  # The curve would lift a collar.
        if values.dtype == np.uint8:
            return values
        return np.asarray(np.fmin(np.fmax(values, 0), 255).astype(np.uint8))

    def to_rgb(self, values: NDArray[Any]) -> Bytes:
        """[1 or 3, H, W] stored values to an [H, W, 3] picture."""
        return np.dstack(list(np.broadcast_to(self.to_bytes(values), (3, *values.shape[1:]))))


@lru_cache(maxsize=64)
def scene_radiometry(scene: Scene) -> Radiometry:
    """It depends on the file alone, so every worker finds the same one."""
    with open_raster(scene.source, placed=False) as raster:
        return radiometry_of(raster, scene.indexes)


def radiometry_of(raster: Raster, bands: Bands) -> Radiometry:
    """From a sample of the raster's valid pixels in these bands."""
    dataset = raster.dataset
    if len(bands) == 1 and dataset.colorinterp[bands[0] - 1] == ColorInterp.palette:
        return Radiometry(palette=_palette(dataset, bands[0]))
    tags = enumerate(dataset.colorinterp, start=1)
    alpha = next((n for n, tag in tags if tag == ColorInterp.alpha and n not in bands), None)
    is_8_bit = dataset.dtypes[bands[0] - 1] == "uint8"
    if is_8_bit and not alpha:  # The usual scene, which a glance settles.
        glance = _sample_pixels(raster, bands, None, 255, _GLANCE_PATCHES)
        if not glance.size or np.median(glance) >= _DARK_MEDIAN:
            return Radiometry()
    corner = corner_grey(raster, bands)
    sample = _sample_pixels(raster, bands, alpha, corner)
    if alpha and _is_opacity(sample[-1]):
        sample = sample[:, sample[-1] > 0]
    else:
        alpha = None
    return Radiometry(_fit_stretch(sample[: len(bands)], corner), alpha_band=alpha)


def _palette(dataset: DatasetReader, band: int) -> Bytes:
    colours = dataset.colormap(band)
    return np.array([colours[index] for index in range(len(colours))], np.uint8).T.copy()


def _is_opacity(band: NDArray[Any]) -> bool:
    """Real opacity is mostly full. GDAL tags any fourth band as alpha, NAIP's infrared too."""
    shown = band[band > 0]
    return not shown.size or bool((shown == shown.max()).mean() > 0.5)


def _fit_stretch(colours: NDArray[Any], corner: float | None) -> Stretch | None:
    """The curve for [bands, N] sampled values, or None if they are well-exposed 8-bit ones.

    `corner` is the value of a flat corner, left out of the sample. It is a collar's if all the
    data lies on one side of it.
    """
    if not colours.size:  # The scene is empty, or all of one value.
        if corner is None or corner <= 255:
            return None
        return Stretch(0, 2 * corner, 1, white_collar=2**16 - 1)
    if _holds_8_bit_values(colours):
        return _lift(colours)
    noise = max(float(np.percentile(colours, 99.8)) * _NOISE, 0)
    is_lit = np.abs(colours).max(axis=0) >= noise
    black, median, white = map(float, np.percentile(colours[:, is_lit], [0.2, 50, 99.8]))
    # Open water or a bare field must stay flat, not have its noise blown up.
    missing = max(_LEAST_CONTRAST * abs(median) - (white - black), 1e-9)
    black, white = black - missing / 2, white + missing / 2
    return Stretch(
        black,
        white,
        _gamma((median - black) / (white - black)),
        black_collar=max(noise, corner if corner and corner <= colours.min() else 0),
        white_collar=corner if corner and corner >= colours.max() else math.inf,
    )


def _lift(colours: NDArray[Any]) -> Stretch | None:
    """A dark scene with highlights is underexposed. One without them is water or forest."""
    median, highlight = np.percentile(colours.mean(axis=0), [50, 99])
    if median >= _DARK_MEDIAN or highlight < _HIGHLIGHT:
        return None
    return Stretch(0, 255, _gamma(median / 255), black_collar=1, margin=0)


def _gamma(median: float) -> float:
    """Sensor values are linear, so a few clouds or roofs leave the rest dark without a gamma."""
    level = min(max(median, 1e-3), _LOWEST_MEDIAN)
    return max(math.log(_LOWEST_MEDIAN) / math.log(level), _STRONGEST_GAMMA)


def _holds_8_bit_values(colours: NDArray[Any]) -> bool:
    """Reflectance can pass 1 over cloud, and radiance in the tens has fractions."""
    if colours.dtype == np.uint8:
        return True
    is_whole = colours.dtype.kind != "f" or colours.max() > 128 or not (colours % 1).any()
    return bool(is_whole and colours.min() >= 0 and 1 < colours.max() <= 255)


def _sample_pixels(
    raster: Raster,
    bands: Sequence[int],
    alpha: int | None,
    fill: float | None,
    patches: int = 48,
) -> NDArray[Any]:
    """[bands + alpha, N] values from all over the scene, without nodata, black or `fill`."""
    longest = max(raster.dataset.shape)
    step = max([1, *(s for s in raster.overviews(bands[0]) if longest / s >= 4 * _PATCH)])
    wanted = [*bands, alpha] if alpha else list(bands)
    found = []
    for tried, window in enumerate(_patches(raster, bands, step)):
        try:
            values = raster.read(wanted, window, step)
            valid = raster.valid(bands, window, step, values[: len(bands)])
        except GDAL_ERRORS:
            _pass_over_local_damage(raster)
            continue
        if (dark := dark_areas(values[: len(bands)])) is not None:
            valid = ~dark if valid is None else valid & ~dark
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


def corner_grey(raster: Raster, bands: Sequence[int]) -> float | None:
    """The value of the brightest corner that is one flat grey, as a white collar's would be."""
    dataset = raster.dataset
    width, height = min(_CORNER, dataset.width), min(_CORNER, dataset.height)
    greys = []
    for row in (0, dataset.height - height):
        for col in (0, dataset.width - width):
            try:
                values = raster.read(bands, Window(col, row, width, height))
            except GDAL_ERRORS:
                _pass_over_local_damage(raster)
                continue
            low, high = float(values.min()), float(values.max())
            noise = 0 if values.dtype != np.uint8 else FLAT if low >= 255 - FLAT else 1
            if high - low <= noise:
                greys.append(high)
    return max(greys, default=None)


def _patches(raster: Raster, bands: Sequence[int], step: int) -> Iterator[Window]:
    """Every stored patch once, in an order that spreads the first few over the scene."""
    dataset = raster.dataset
    width = dataset.width if raster.in_strips else min(_PATCH * step, dataset.width)
    height = math.ceil(_PATCH**2 * step / width) * step
    across = math.ceil(dataset.width / width)
    count = across * math.ceil(dataset.height / height)
    jump = next(n for n in range(round(count * 0.618), 2 * count + 1) if math.gcd(n, count) == 1)
    stored, (rows, cols) = StoredBlocks(raster, bands), dataset.shape
    for index in range(count):
        down, right = divmod(index * jump % count, across)
        col, row = right * width, down * height
        patch = col, row, min(width, cols - col), min(height, rows - row)
        if stored.any_under(*patch):
            yield Window(*patch)


def _pass_over_local_damage(raster: Raster) -> None:
    """Damage on a disk is the same for every worker, and should fail only the units it touches.

    A failed request is not: passing over it would give this worker a stretch of its own.
    """
    if raster.is_remote:
        raise
