"""From a source's header to a planned scene, or to the reason why it cannot be used."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import shapely
from rasterio import DatasetReader

from rsic_batch.errors import InputError
from rsic_batch.scenes.aoi import aoi_in_pixels
from rsic_batch.scenes.bands import Bands, Sensor, choose_bands
from rsic_batch.scenes.discovery import find_sources
from rsic_batch.scenes.georeference import (
    Georeference,
    PixelShape,
    georeference_of,
    inner_point,
    states_crs,
)
from rsic_batch.scenes.grid import Axis, Boxes, Grid
from rsic_batch.scenes.products import product_of
from rsic_batch.scenes.raster import open_raster
from rsic_batch.scenes.scene import Needs, Scene, tiles_near
from rsic_batch.scenes.settings import MIN_TILE_SPAN, SCALE_TOLERANCE, TileSettings, check_run_size
from rsic_batch.scenes.source import Source, digest


def plan_scene(source: Source, settings: TileSettings) -> Scene:
    """Reads no pixels, and takes the same time whatever the scene's size."""
    name, product = source.name, product_of(source.name)
    _ = source.stamp  # This says why a file is out of reach better than GDAL does.
    with open_raster(source) as raster:
        dataset = raster.dataset
        raster.check_readable()
        georeference = georeference_of(dataset, name, settings.crs)
        box = np.array([0, 0, dataset.width, dataset.height])
        pixel = _central_pixel(georeference, box, name)
        pixel_m = float(max(pixel.width, pixel.height))
        needs: Needs = ("crs",) if settings.crs and not states_crs(dataset) else ()
        try:
            bands, indexes = _bands(dataset, source, None, product.sensor, pixel_m)
        except InputError:
            if not settings.bands:
                raise
            needs += ("bands",)
        if settings.bands:
            bands, indexes = _bands(dataset, source, settings.bands, product.sensor, pixel_m)
        has_strips, nodata = raster.in_strips, str(dataset.nodatavals[indexes[0] - 1])
        acquired = source.acquired or _date_in(dataset) or product.acquired

    gsd = settings.gsd_for(pixel_m)
    x = _axis(int(box[2]), gsd / float(pixel.width), settings, name)
    y = _axis(int(box[3]), gsd / float(pixel.height), settings, name)
    grid = Grid.over(x, y, has_strips)

    aoi = None if settings.aoi is None else aoi_in_pixels(settings.aoi, georeference, box)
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
        id=digest(name),
        source=source,
        acquired=acquired,
        georeference=georeference,
        grid=grid,
        aoi=None if aoi is None else aoi.wkb_hex,
        bands=bands,
        indexes=indexes,
        nodata=nodata,
        needs=needs,
        padding="mirror",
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


def has_header_of(scene: Scene) -> bool:
    """Whether the scene's file has the size, place and nodata value that it was planned with."""
    with open_raster(scene.source) as raster:
        dataset = raster.dataset
        if dataset.shape[::-1] != tuple(scene.box[2:]) or dataset.count < max(scene.indexes):
            return False
        place = georeference_of(dataset, scene.name, scene.georeference.crs)
        nodata = str(dataset.nodatavals[scene.indexes[0] - 1])
    return place.same_as(scene.georeference) and scene.nodata in (None, nodata)


def has_same_area(scene: Scene, aoi: shapely.Geometry) -> bool:
    """Whether `aoi`, in degrees, is to within a pixel the area that the scene was planned with."""
    old, new = scene.area(), aoi_in_pixels(aoi, scene.georeference, scene.box)
    return old is not None and (old - new.buffer(1)).is_empty and (new - old.buffer(1)).is_empty


@lru_cache(maxsize=256)
def open_scene(name: str, bands: tuple[int, ...] | None = None, crs: str | None = None) -> Scene:
    """The scene that a layer's `scene` column names, to read windows from.

    `bands` and `crs` are as the options of `rsic caption`.
    """
    settings = TileSettings(tile_size=224, default_gsd=0.5, max_gsd=math.inf, bands=bands, crs=crs)
    return plan_scene(find_sources([name], bands)[0], settings)


def _bands(
    dataset: DatasetReader,
    source: Source,
    asked: Bands | None,
    sensor: Sensor | None,
    pixel_m: float,
) -> tuple[Bands, Bands]:
    """The bands as the user knows them, and as the dataset numbers them."""
    if len(source.hrefs) > 1 and source.bands:
        return source.bands, (1, 2, 3)
    if source.is_one_band and dataset.count == 1 and not asked:
        raise InputError(
            f"{source.name} is one band of a scene, and no red, green and blue files can be told "
            "among those beside it. Add them, or give the three files' band numbers with --bands, "
            "or caption it in grey with --bands 1."
        )
    bands = choose_bands(dataset, source.name, asked or source.bands, sensor, pixel_m)
    return bands, bands


def _central_pixel(georeference: Georeference, box: Boxes, name: str) -> PixelShape:
    point = inner_point(georeference, box)
    pixel = None if point is None else georeference.pixel_shape(*point)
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
    stride = max(round(span * (1 - settings.overlap)), 1)
    return Axis(length=length, span=span, stride=stride, inward=stride < span)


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
