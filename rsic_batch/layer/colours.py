"""One colour for each class, the same in the viewer and in QGIS."""

import colorsys
import zlib

Colour = tuple[int, int, int]

UNCLASSED: Colour = (148, 163, 184)

# What map readers expect, by a word in the class's name. The first word found decides.
_CONVENTIONAL = {
    "dense": "e5484d", "sparse": "ffb59e", "mobile": "f48fb1", "residential": "ff8552",
    "commercial": "d6409f", "industrial": "8e4ec6", "tank": "c79bf2", "building": "b5687a",
    "forest": "1a8a4a", "meadow": "9bd65b", "farm": "d9d93c", "agricultur": "d9d93c",
    "golf": "4ce0a0", "chaparral": "94994a", "mountain": "8a6240", "desert": "e8b766",
    "bare": "c29466", "beach": "ffe9a3", "river": "2f80ed", "pond": "6cc7ff", "water": "2f80ed",
    "harbor": "12b5cb", "parking": "7a86c9", "park": "52b85f", "freeway": "cfd4dc",
    "airport": "5b5bd6", "runway": "a9b4f5",
}  # fmt: skip


def class_colour(name: str | None) -> Colour:
    if not name:
        return UNCLASSED
    for word, code in _CONVENTIONAL.items():
        if word in name.lower():
            red, green, blue = bytes.fromhex(code)
            return red, green, blue
    hue, lightness, *_ = zlib.crc32(name.encode()).to_bytes(4)
    shade = colorsys.hls_to_rgb(hue / 256, 0.42 + lightness / 1000, 0.7)
    return round(255 * shade[0]), round(255 * shade[1]), round(255 * shade[2])
