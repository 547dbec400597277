"""The squares that a web map is made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

PIXELS = 512
MAX_ZOOM = 24


@dataclass(frozen=True)
class MapTile:
    z: int
    x: int
    y: int

    @property
    def exists(self) -> bool:
        return self.z <= MAX_ZOOM and max(self.x, self.y) < 2**self.z

    def bounds(self, margin: int = 0) -> tuple[float, float, float, float]:
        """West, south, east and north in degrees, with a margin in pixels."""
        edges = np.array([-margin, PIXELS + margin]) / PIXELS
        west, east = (self.x + edges) / 2**self.z * 360 - 180
        north, south = np.degrees(
            np.arctan(np.sinh(np.pi * (1 - 2 * (self.y + edges) / 2**self.z)))
        )
        return west, south, east, north

    def to_pixels(self, lon: NDArray[Any], lat: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        across = (lon + 180) / 360
        down = (1 - np.arcsinh(np.tan(np.radians(lat.clip(-89, 89)))) / np.pi) / 2
        return (across * 2**self.z - self.x) * PIXELS, (down * 2**self.z - self.y) * PIXELS
