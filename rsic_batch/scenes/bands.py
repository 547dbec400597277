"""Which bands of a raster are red, green and blue."""

import re
from collections.abc import Sequence
from typing import Literal

from rasterio import DatasetReader
from rasterio.enums import ColorInterp

from rsic_batch.errors import InputError

Bands = tuple[int, ...]  # Counted from 1: red, green and blue, or one for grey or a palette.
Sensor = Literal["sentinel-2", "landsat-8", "landsat-7", "landsat-mss"]

_COLOURS = ["red", "green", "blue"]
_RGB_NUMBERS = {"sentinel-2": (4, 3, 2), "landsat-8": (4, 3, 2), "landsat-7": (3, 2, 1)}
_INITIALS = {"r": "red", "g": "green", "b": "blue", "n": "nir"}
_NUMBERED = re.compile(r"(?<![a-z\d])b(?:and)?[ _]?(\d\d?)(a?)(?![a-z\d])", re.IGNORECASE)
_FILLER = {"band", "channel", "sr", "toa", "boa", "surface", "reflectance", "nbart"}
_INVISIBLE = re.compile(r"nir|swir|infrared|edge|coastal|yellow|ndvi|^[mlt]w?ir$|^ir$|\b[hv]{2}\b")
_WAVELENGTH = re.compile(r"(\d+(?:\.\d+)?) ?(nm|nanomet|[u\u00b5\u03bc]m|micro)[a-z]*")
# Where each kind of light begins, in nanometres. PlanetScope's first green, at 531, is no green.
_SPECTRUM = {
    0: "coastal", 450: "blue", 520: "edge", 540: "green", 585: "yellow", 620: "red", 695: "nir",
}  # fmt: skip
_USE_OPTION = "Give their numbers with --bands, such as --bands 3,2,1, or one number for grey."
_WORLDVIEW_PIXEL_M = 2.6  # PlanetScope has eight bands too, in another order, at 3 m.


def rgb_by_name(names: Sequence[str | None], sensor: Sensor | None = None) -> Bands | None:
    """The positions of red, green and blue among names such as Red or B04, if all are there."""
    colours = [_colour(name) for name in names]
    if set(_COLOURS) <= set(colours):
        return tuple(colours.index(colour) + 1 for colour in _COLOURS)
    numbers = [band_number(name) for name in names]
    wanted = _RGB_NUMBERS.get(sensor or _sensor_numbering(names) or "")
    if wanted and set(wanted) <= set(numbers):
        return tuple(numbers.index(number) + 1 for number in wanted)
    return None


def band_number(name: str | None) -> float | None:
    """4 for B4, B04 or SR_B4, and 8.5 for B8A."""
    match = _NUMBERED.search(name or "")
    return int(match[1]) + 0.5 * len(match[2]) if match else None


def choose_bands(
    dataset: DatasetReader,
    name: str,
    asked: Bands | None = None,
    sensor: Sensor | None = None,
    pixel_m: float = 0,
    remedy: str = _USE_OPTION,
) -> Bands:
    """`asked`, else by the bands' names, their colour tags, or a well-known order.

    `sensor` and `pixel_m`, where known, tell orders apart. Where it cannot be told, the error
    ends with `remedy`.
    """
    if asked:
        if max(asked) > dataset.count:
            raise InputError(
                f"{name} has {dataset.count} band(s), so it has no band {max(asked)}. "
                "Change --bands."
            )
        return asked
    count = dataset.count - (dataset.colorinterp[-1] == ColorInterp.alpha)
    if count <= 1:
        return (1,)
    tags = [tag.name for tag in dataset.colorinterp]
    # Descriptions come first: GDAL tags any three 8-bit bands as RGB unless told otherwise.
    for names in (dataset.descriptions, tags):
        if bands := rgb_by_name(names, None if _count_from_one(names[:count]) else sensor):
            return bands
        if _deny_red_first(names):
            listed = ", ".join(each or "unnamed" for each in names[:16])
            raise _unknown_bands(name, f"its bands ({listed}) do not say which are", remedy)
    if count in (3, 4):
        return 1, 2, 3
    if dataset.count in (12, 13):  # Sentinel-2, at Level 2A or 1C
        return 4, 3, 2
    if dataset.count == 8 and pixel_m < _WORLDVIEW_PIXEL_M:
        return 5, 3, 2
    raise _unknown_bands(name, f"nothing says which of its {dataset.count} bands are", remedy)


def format_bands(bands: Sequence[int]) -> str:
    """As `--bands` takes them."""
    return ",".join(map(str, bands))


def _colour(name: str | None) -> str:
    """What light a name says that it is: `red` for "Band 4 - Red" and for "665 nm"."""
    text = _NUMBERED.sub("", (name or "").lower())
    words = re.findall("[a-z]+", _WAVELENGTH.sub("", text))
    colour = " ".join(word for word in words if word not in _FILLER)
    if not colour and (match := _WAVELENGTH.search(text)):
        nanometres = float(match[1]) * (1 if match[2].startswith("n") else 1000)
        return _SPECTRUM[max(start for start in _SPECTRUM if start <= nanometres)]
    return _INITIALS.get(colour, colour)


def _sensor_numbering(names: Sequence[str | None]) -> Sensor | None:
    """Whose numbers these are, where only one reading makes sense."""
    numbers = {number for name in names if (number := band_number(name))}
    if numbers == {1, 2, 3, 4, 5, 7} or {"SR_B1", "ST_B6"} <= set(names):
        return "landsat-7"  # Its band 6 is thermal.
    # With blue in band 1, B1 to B7 could be either Landsat. Sentinel-2 writes B01.
    is_known = 1 not in numbers or {8.5, 12} & numbers or {"B01", "SR_B6", "ST_B10"} & set(names)
    return "sentinel-2" if is_known and not _count_from_one(names[:4], len(names) <= 4) else None


def _count_from_one(names: Sequence[str | None], few: bool = True) -> bool:
    """Three or four bands called b1, b2 and so on are as good as unnamed."""
    return few and [band_number(name) for name in names] in ([1, 2, 3], [1, 2, 3, 4])


def _deny_red_first(names: Sequence[str | None]) -> bool:
    """Whether one of the first three names is of other light than its place would mean."""
    for position, (name, expected) in enumerate(zip(names, _COLOURS, strict=False), start=1):
        colour, number = _colour(name), band_number(name)
        if _INVISIBLE.search(colour) or (colour in _COLOURS and colour != expected):
            return True
        if number not in (None, position):
            return True
    return False


def _unknown_bands(name: str, cause: str, remedy: str) -> InputError:
    return InputError(
        f"{name} cannot be shown in natural colour: {cause} red, green and blue. {remedy}"
    )
