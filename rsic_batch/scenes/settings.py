"""How scenes are cut into tiles, and the limits on what may be asked."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import pyproj
import shapely

from rsic_batch.errors import InputError

MAX_TILES = 250_000_000
MAX_OVERLAP = 0.9
MAX_BLOCK_BYTES = 256 * 2**20
MIN_TILE_SPAN = 4  # Source pixels along a tile's side.
SCALE_TOLERANCE = 1.01  # A projection's scale error must not push 15 m pixels past a limit of 15 m.


@dataclass(frozen=True)
class TileSettings:
    """The first three values and the last two come from the model. Sizes are in metres.

    Unless `gsd` is given, a tile of pixels of `coarse_from_m` or larger spans `coarse_span` of
    them, and is enlarged to `tile_size`.
    """

    tile_size: int
    default_gsd: float
    max_gsd: float
    gsd: float | None = None
    overlap: float = 0.0
    bands: tuple[int, ...] | None = None
    crs: str | None = None
    aoi: shapely.Geometry | None = None
    allow_coarse: bool = False
    coarse_from_m: float | None = None
    coarse_span: int = 128

    def __post_init__(self) -> None:
        if self.gsd is not None and not 0 < self.gsd < math.inf:
            raise InputError(f"--gsd is {self.gsd}. Give metres per pixel above 0, such as 0.5.")
        if not 0 <= self.overlap <= MAX_OVERLAP:
            raise InputError(
                f"--overlap is {self.overlap}. Give a fraction of a tile from 0 to {MAX_OVERLAP}."
            )
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise _bad_bands(",".join(map(str, self.bands)))
        if self.crs is not None:
            parse_crs(self.crs)

    def gsd_for(self, pixel_m: float) -> float:
        """Metres per model pixel for a scene with pixels of this size."""
        if self.gsd:
            return self.gsd
        if self.coarse_from_m and pixel_m * SCALE_TOLERANCE >= self.coarse_from_m:
            return pixel_m * self.coarse_span / self.tile_size
        return max(self.default_gsd, pixel_m)

    def describe(self) -> dict[str, Any]:
        """The settings as JSON, with a digest in place of the area of interest."""
        return vars(self) | {
            "bands": list(self.bands) if self.bands else None,
            "aoi": None if self.aoi is None else hashlib.sha256(self.aoi.wkb).hexdigest()[:16],
        }


def parse_crs(crs: object) -> str:
    """Text as it is, and an EPSG number or a CRS object as text."""
    try:
        parsed = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"--crs {crs} is not a known CRS. Give a code such as EPSG:32633, or WKT."
        ) from None
    return crs if isinstance(crs, str) else parsed.to_string()


def parse_bands(text: str) -> tuple[int, ...]:
    """(3, 2, 1) for `3,2,1`."""
    try:
        return tuple(int(number) for number in text.split(","))
    except ValueError:
        raise _bad_bands(text) from None


def _bad_bands(text: str) -> InputError:
    return InputError(
        f"--bands is {text}. Give the red, green and blue band numbers, counted from 1 "
        "(such as 3,2,1), or one number for grey."
    )


def check_run_size(tiles: int, subject: str = "This run") -> None:
    if tiles > MAX_TILES:
        raise InputError(
            f"{subject} has {tiles:,} tiles, and the limit for a run is {MAX_TILES:,}. "
            "Use a larger --gsd, less --overlap or a smaller --aoi, or make several layers."
        )
