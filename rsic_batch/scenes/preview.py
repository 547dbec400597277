"""A whole raster as one picture, for images that need not be anywhere on a map."""

import math
from pathlib import Path

from rasterio.windows import Window

from rsic_batch.scenes.bands import choose_bands
from rsic_batch.scenes.hrefs import normalise
from rsic_batch.scenes.products import product_of
from rsic_batch.scenes.radiometry import Bytes, radiometry_of
from rsic_batch.scenes.raster import open_raster
from rsic_batch.scenes.source import Source

_REMEDY = "Name its bands, or save those three as by gdal_translate -b 3 -b 2 -b 1."


def read_picture(location: str | Path, longest_side: int = 2048) -> Bytes:
    """[H, W, 3], with the bands and stretch that the file would get as a scene."""
    source = Source.of(normalise(str(location)))
    with open_raster(source, placed=False) as raster:
        raster.check_readable()
        height, width = raster.dataset.shape
        sensor = product_of(source.name).sensor
        bands = choose_bands(raster.dataset, source.name, sensor=sensor, remedy=_REMEDY)
        step = math.ceil(max(height, width) / longest_side)
        values = raster.read(bands, Window(0, 0, width, height), step)
        return radiometry_of(raster, bands).to_rgb(values)
