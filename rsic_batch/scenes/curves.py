"""Tone curves that bring a scene's values to the exposure of an ordinary 8-bit aerial photo.

A curve is the same for all bands, so that colours keep their balance. It maps a collar to pure
black or white, which is how collars are found later.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
DARK_MEDIAN = 50  # An 8-bit scene whose median is below this may be underexposed.
_HIGHLIGHT = 160
_NOISE = 1 / 400  # Lossy compression leaves a black collar this share of the range above zero.
_LOWEST_MEDIAN = 0.3
_STRONGEST_GAMMA = 0.5
_LEAST_CONTRAST = 0.8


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


def fit_stretch(colours: NDArray[Any], corner: float | None) -> Stretch | None:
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
    if median >= DARK_MEDIAN or highlight < _HIGHLIGHT:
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
