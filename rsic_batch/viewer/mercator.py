"""The squares that a web map is made of."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

PIXELS = 512
MAX_ZOOM = 24
MAX_LATITUDE = 85.05
MARGIN = 16  # Pixels around a square in which things may still reach into it.


@dataclass(frozen=True)
class MapTile:
    z: int
    x: int
    y: int

    @classmethod
    def at(cls, lon: float, lat: float, z: int) -> Self:
        x, y = cls(z, 0, 0).to_pixels(np.array(lon), np.array(lat))
        return cls(z, int(x // PIXELS), int(y // PIXELS))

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

    def rings(self, shapes: ArrayLike) -> tuple[list[int], list[NDArray[np.float64]]]:
        """For each piece in the square of shapes in degrees: its shape, and [corners, 2] pixels."""
        clipped = shapely.clip_by_rect(shapes, *self.bounds(MARGIN))
        pieces, owners = shapely.get_parts(clipped, return_index=True)
        has_area = shapely.area(pieces) > 0
        rings = shapely.get_exterior_ring(pieces[has_area])
        corners = np.column_stack(self.to_pixels(*shapely.get_coordinates(rings).T))
        ends = shapely.get_num_coordinates(rings).cumsum()
        return owners[has_area].tolist(), np.split(corners, ends)[:-1]
