"""Sentinel-2, Landsat and other products that arrive as one file a band, known by their names."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from rsic_batch.errors import InputError
from rsic_batch.scenes.bands import Bands, Sensor, band_number, rgb_by_name
from rsic_batch.scenes.raster import open_raster
from rsic_batch.scenes.source import Source

_SENSORS: dict[Sensor, re.Pattern[str]] = {
    "sentinel-2": re.compile(r"T\d\d[A-Z]{3}[_.]\d{7}|(?<![^\W_])S2[A-D]_|(?i:sentinel-?2)"),
    "landsat-8": re.compile(r"L[CO](0[89]_|[89]\d{13})|(?i:landsat[-_ ]?[89])"),
    "landsat-7": re.compile(r"L[ET](0[457]_|[457]\d{13})|(?i:landsat[-_ ]?[457])"),
    "landsat-mss": re.compile(r"LM(0[1-5]_|[1-5]\d{13})"),
}
_DATES = {
    r"(?<!\d)\d{8}T\d{6}": "%Y%m%dT%H%M%S",
    r"(?<=\.)\d{7}T\d{6}": "%Y%jT%H%M%S",
    r"(?<!\d)\d{8}(?!\d)": "%Y%m%d",
    r"\d{4}-\d\d-\d\d": "%Y-%m-%d",
    r"(?<=L[A-Z]\d{7})\d{7}": "%Y%j",
}
_BAND_FILE = re.compile(
    r"(?P<folder>.*?)(/R\d0m)?/(?P<stem>[^/]*[_. -]|)"
    r"(?P<band>B(AND)?\d\d?|B8A|TCI|red|green|blue|nir)"
    r"([_-](?P<metres>\d+)m)?(?P<rest>[_. -][^/]*|)\.\w+",
    re.IGNORECASE,
)
# Masks, gap masks, angles, temperatures and previews.
_AUXILIARY = re.compile(
    r"(^|[_.])(AOT|WVP|SCL|PVI|CLD|SNW|MSK|B?QA|ST|[SV][AZ]A|Fmask|GM|ATMOS|VCID|thumb)[_.]"
)
_FOLDERS_SEARCHED = 6


class Product(NamedTuple):
    sensor: Sensor | None = None
    acquired: datetime | None = None


class _BandFile(NamedTuple):
    source: Source
    family: tuple[str, ...]  # What the files of one scene have in common.
    band: str
    metres: int


def product_of(name: str) -> Product:
    """What a file's name says. A band file, such as B04.tif, may leave that to its folders."""
    parts = name.split("/")[::-1]
    is_part = _BAND_FILE.fullmatch(name) or _AUXILIARY.search(parts[0])
    for part in parts[: _FOLDERS_SEARCHED if is_part else 1]:
        for sensor, pattern in _SENSORS.items():
            if pattern.search(part):
                return Product(sensor, _date_in(part))
    return Product()


def acquisition_of(name: str) -> Product | None:
    """What the band files and the true-colour file of one dated product share."""
    product = product_of(name) if _BAND_FILE.fullmatch(name) else Product()
    return product if product.acquired else None


def join_bands(
    sources: Sequence[Source], asked: Bands | None, beside: Callable[[str], list[Source]]
) -> list[Source]:
    """`sources`, with each product's files replaced by one colour scene.

    `asked` are the product's own band numbers, and `beside` lists the rasters in a folder.
    """
    if asked and len(asked) == 1:
        return list(sources)
    families: dict[object, list[_BandFile]] = {}
    slots: dict[object, list[Source]] = {}
    for source in sources:
        if file := _band_file(source):
            families.setdefault(file.family, []).append(file)
        slots.setdefault(file.family if file else source.name, []).append(source)
    for family, named in families.items():
        nearby = map(_band_file, beside(named[0].source.name.rpartition("/")[0]))
        slots[family] = _scenes(named, [f for f in nearby if f and f.family == family], asked)
    joined = [source for slot in slots.values() for source in slot]
    return [source for source in joined if not (families and _is_auxiliary(source.name))]


def _scenes(named: list[_BandFile], nearby: list[_BandFile], asked: Bands | None) -> list[Source]:
    finest = {f.band: f.source for f in sorted(nearby + named, key=lambda f: -f.metres)}
    true_colour = finest.pop("TCI", None)
    numbered = {band_number(band): source for band, source in finest.items()}
    product = product_of(named[0].source.name)
    if not (product.acquired or _are_bands_of_one_scene(list(finest.values()))):
        return [file.source for file in named]
    if asked and set(asked) <= numbered.keys() and any(f.band != "TCI" for f in named):
        return [_stacked([numbered[number] for number in asked], asked)]
    if true_colour:
        return [true_colour]
    if positions := rgb_by_name(list(finest), product.sensor):
        chosen = [list(finest)[position - 1] for position in positions]
        numbers = tuple(int(number) for band in chosen if (number := band_number(band)))
        if not (asked and numbers):
            return [_stacked([finest[band] for band in chosen], numbers or None)]
    return [file.source.model_copy(update={"is_one_band": True}) for file in named]


def _stacked(files: list[Source], bands: Bands | None) -> Source:
    """Named after its red file."""
    return Source(name=files[0].name, hrefs=tuple(file.hrefs[0] for file in files), bands=bands)


def _band_file(source: Source) -> _BandFile | None:
    match = _BAND_FILE.fullmatch(source.name)
    if not match or source.acquired or _is_auxiliary(source.name):  # A catalogue has chosen.
        return None
    family = match.group("folder", "stem", "rest")
    return _BandFile(source, family, match["band"].upper(), int(match["metres"] or 0))


def _is_auxiliary(name: str) -> bool:
    return bool(_AUXILIARY.search(name.rpartition("/")[2]) and product_of(name).acquired)


def _are_bands_of_one_scene(sources: list[Source]) -> bool:
    """B1 and B2 may also be squares of a map sheet."""
    bounds = []
    for source in sources[:2]:
        with suppress(InputError), open_raster(source) as raster:
            if raster.dataset.count == 1:
                bounds.append(np.array(raster.dataset.bounds))
    return len(bounds) == 2 and np.ptp(bounds, axis=0).max() < abs(bounds[0][2] - bounds[0][0]) / 20


def _date_in(text: str) -> datetime | None:
    for pattern, form in _DATES.items():
        if match := re.search(pattern, text):
            with suppress(ValueError):
                return datetime.strptime(match[0], form).replace(tzinfo=UTC)
    return None
