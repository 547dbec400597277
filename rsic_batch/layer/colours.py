"""One colour for each class, the same in the viewer and in QGIS."""

import colorsys
import zlib
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Colour = tuple[int, int, int]

UNCLASSED: Colour = (148, 163, 184)

_APART = 14  # In CIELAB. Colours nearer than this are taken for one.

# What map readers expect: warm for built things, grey for transport, green for plants, blue for
# water and brown for bare ground.
_BY_NAME = {
    "houses": "ff8552", "apartments": "e5484d", "settlement": "a8321e", "town": "b3003c",
    "buildings": "d6409f", "industrial": "8e4ec6", "farmyard": "b5687a", "greenhouses": "b8f2e0",
    "solar": "27277a", "tanks": "c79bf2", "turbine": "f0d9ff", "construction": "ffb000",
    "quarry": "7a5c61", "cemetery": "5f7f6e", "ruins": "6e1e3c", "road": "7f7f7d",
    "highway": "4a4d57", "track": "a6854a", "parking": "7a86c9", "railway": "2b2233",
    "bridge": "c9a9a6", "airfield": "a9b4f5", "aircraft": "5b5bd6", "harbor": "12b5cb",
    "boats": "0b7285", "pool": "3df2ff", "court": "ff7ac8", "pitch": "2fd62f",
    "baseball": "ffb59e", "stadium": "a3127d", "golf": "4ce0a0", "park": "5cc46a",
    "forest": "14632f", "trees": "3f9142", "orchard": "7fa31a", "cropland": "e3dc3c",
    "grass": "a9e06c", "scrub": "94994a", "wetland": "4fa89b", "bare": "d9b283",
    "rock": "8a6240", "burnt": "3d2410", "snow": "ffffff", "river": "2f80ed",
    "lake": "6cc7ff", "water": "1450a8", "beach": "ffe9a3", "flood": "7d3cff", "cloud": "d0d0d0",
}  # fmt: skip
# For other classes, by a word in the name. The first word found decides.
_BY_WORD = {
    "dense": "e5484d", "sparse": "ffb59e", "mobile": "f48fb1", "residential": "ff8552",
    "commercial": "d6409f", "industrial": "8e4ec6", "tank": "c79bf2", "building": "b5687a",
    "forest": "1a8a4a", "meadow": "9bd65b", "farm": "d9d93c", "agricultur": "d9d93c",
    "golf": "4ce0a0", "chaparral": "94994a", "mountain": "8a6240", "desert": "e8b766",
    "bare": "c29466", "beach": "ffe9a3", "river": "2f80ed", "pond": "6cc7ff", "water": "2f80ed",
    "harbor": "12b5cb", "parking": "7a86c9", "park": "52b85f", "freeway": "cfd4dc",
    "airport": "5b5bd6", "runway": "a9b4f5",
}  # fmt: skip


def class_colours(names: Iterable[str]) -> dict[str, Colour]:
    """For the classes of one map. One whose colour is taken gets the nearest that is free."""
    ordered = sorted({"", *names}, key=lambda name: (bool(name), name not in _BY_NAME, name))
    choices = [*map(class_colour, ordered), *product(*[range(30, 256, 15)] * 3)]
    lab = _lab(choices)
    room = np.full(len(choices), np.inf)  # From each choice to the nearest that is taken.
    colours = {}
    for choice, name in enumerate(ordered):
        if room[choice] <= _APART:
            # With hundreds of classes none is free, and the least crowded serves.
            free = room >= min(1.5 * _APART, room.max())
            choice = int(np.where(free, np.linalg.norm(lab - lab[choice], axis=1), np.inf).argmin())
        red, green, blue = choices[choice]
        colours[name] = red, green, blue
        room = np.minimum(room, np.linalg.norm(lab - lab[choice], axis=1))
    return colours


def class_colour(name: str | None) -> Colour:
    """Red, green and blue from 0 to 255. A name with no convention gets a colour of its own."""
    if not name:
        return UNCLASSED
    by_word = (code for word, code in _BY_WORD.items() if word in name.lower())
    if code := _BY_NAME.get(name.lower()) or next(by_word, None):
        red, green, blue = bytes.fromhex(code)
        return red, green, blue
    hue, lightness, *_ = zlib.crc32(name.encode()).to_bytes(4)
    shade = colorsys.hls_to_rgb(hue / 256, 0.42 + lightness / 1000, 0.7)
    return round(255 * shade[0]), round(255 * shade[1]), round(255 * shade[2])


def _lab(colours: Sequence[Sequence[int]]) -> NDArray[np.float64]:
    """[colours, 3] in CIELAB, where distance is how different two colours look."""
    stored = np.asarray(Image.fromarray(np.array([colours], np.uint8)).convert("LAB"))[0]
    return np.column_stack([stored[:, 0] / 2.55, stored[:, 1:].view(np.int8)])
