"""From a source's header to a planned scene, or to the reason why it cannot be used."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from rasterio import DatasetReader

from rsic_batch.errors import InputError
from rsic_batch.scenes.aoi import aoi_in_pixels
from rsic_batch.scenes.bands import choose_bands
from rsic_batch.scenes.blocks import check_readable, in_strips
from rsic_batch.scenes.discovery import find_sources
from rsic_batch.scenes.footprints import inner_point
from rsic_batch.scenes.gdal import open_raster
from rsic_batch.scenes.grid import Axis, Boxes, Grid
from rsic_batch.scenes.placement import PixelShape, Placement, placement_of
from rsic_batch.scenes.scene import Scene, tiles_near
from rsic_batch.scenes.settings import MIN_TILE_SPAN, SCALE_TOLERANCE, TileSettings, check_run_size
from rsic_batch.scenes.source import Source


def plan_scene(source: Source, settings: TileSettings) -> Scene:
    """Reads no pixels, and takes the same time whatever the scene's size."""
    name, fingerprint = source.name, source.fingerprint
    with open_raster(source) as dataset:
        bands = choose_bands(dataset, name, settings.bands or source.bands)
        placement = placement_of(dataset, name, settings.crs)
        check_readable(dataset, name)
        box = np.array([0, 0, dataset.width, dataset.height])
        has_strips = in_strips(dataset)
        acquired = source.acquired or _date_in(dataset)

    pixel = _central_pixel(placement, box, name)
    pixel_m = float(max(pixel.width, pixel.height))
    gsd = settings.gsd_for(pixel_m)
    x = _axis(int(box[2]), gsd / float(pixel.width), settings, name)
    y = _axis(int(box[3]), gsd / float(pixel.height), settings, name)
    grid = Grid.over(x, y, has_strips)

    aoi = None if settings.aoi is None else aoi_in_pixels(settings.aoi, placement, box)
    rows, cols = tiles_near(grid, aoi)
    check_run_size(len(rows) * len(cols), name)
    too_coarse = max(pixel_m, gsd) > settings.max_gsd * SCALE_TOLERANCE
    if too_coarse and rows and not settings.allow_coarse:
        raise _coarse_error(name, pixel_m, gsd, settings.max_gsd)

    pixel_area = float(pixel.width * pixel.height)
    # Flipping makes a south-up or mirrored raster look as it would from the air.
    flip_rows = math.cos(math.radians(pixel.row_bearing)) > 0
    mirrored = math.sin(math.radians(pixel.row_bearing - pixel.col_bearing)) < 0
    scene = Scene(
        source=source,
        fingerprint=fingerprint,
        acquired=acquired,
        placement=placement,
        grid=grid,
        aoi=None if aoi is None else aoi.wkb_hex,
        bands=bands,
        flip_rows=flip_rows,
        flip_cols=flip_rows != mirrored,
        tile_size=settings.tile_size,
        pixel_m=round(pixel_m, 6),
        gsd_m=round(math.sqrt(x.span * y.span * pixel_area) / settings.tile_size, 6),
        too_coarse=too_coarse,
        planned=x.count * y.count,
        area_km2=round((x.length * y.length if aoi is None else aoi.area) * pixel_area / 1e6, 6),
    )
    if aoi is None:
        return scene
    return scene.model_copy(update={"planned": sum(unit.planned for unit in scene.units())})


@lru_cache(maxsize=256)
def open_scene(name: str, bands: tuple[int, ...] | None = None, crs: str | None = None) -> Scene:
    """The scene that a layer's `scene` column names, to read windows from."""
    settings = TileSettings(tile_size=224, default_gsd=0.5, max_gsd=math.inf, bands=bands, crs=crs)
    return plan_scene(find_sources([name])[0], settings)


def _central_pixel(placement: Placement, box: Boxes, name: str) -> PixelShape:
    point = inner_point(placement, box)
    pixel = None if point is None else placement.pixel_shape(*point)
    if pixel is None or not (pixel.width > 0 and pixel.height > 0):
        raise InputError(
            f"{name} has coordinates that are nowhere on the Earth in its CRS. "
            "Correct the CRS: with --crs if the file has none, or else with gdal_edit -a_srs."
        )
    return pixel


def _axis(length: int, scale: float, settings: TileSettings, name: str) -> Axis:
    """`scale` is source pixels per model pixel. Rounding keeps windows on whole pixels."""
    span = min(round(settings.tile_size * scale), 2**40)
    if span < MIN_TILE_SPAN:
        raise InputError(
            f"At --gsd {settings.gsd}, a tile of {name} would be under {MIN_TILE_SPAN} of its "
            "pixels wide. Use a larger --gsd, or leave it out."
        )
    return Axis(length=length, span=span, stride=max(round(span * (1 - settings.overlap)), 1))


def _coarse_error(name: str, pixel_m: float, gsd: float, limit: float) -> InputError:
    size = f"has pixels of {pixel_m:,.1f} m" if pixel_m >= gsd else f"would be read at {gsd:g} m"
    return InputError(
        f"{name} {size}, and the model knows nothing coarser than {limit:g} m. "
        "Use finer imagery, or pass --allow-coarse to get rows that are marked unfamiliar."
    )


def _date_in(dataset: DatasetReader) -> datetime | None:
    """Not TIFFTAG_DATETIME, which tells when the file was written."""
    tags = {key.upper().replace("_", ""): value for key, value in dataset.tags().items()}
    for key in ("ACQUISITIONDATETIME", "ACQUISITIONDATE", "DATEACQUIRED"):
        with suppress(KeyError, ValueError):
            date = datetime.fromisoformat(tags[key])
            return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None
