"""A whole raster as one picture, for images that need not be anywhere on a map."""

import math
from pathlib import Path

from rasterio.windows import Window

from rsic_batch.scenes.bands import choose_bands
from rsic_batch.scenes.blocks import check_readable
from rsic_batch.scenes.curves import Bytes
from rsic_batch.scenes.gdal import open_raster
from rsic_batch.scenes.look import look_of
from rsic_batch.scenes.raw import read_values
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import Source


def read_picture(location: str | Path, longest_side: int = 2048) -> Bytes:
    """[H, W, 3], with the bands and stretch that the file would get as a scene."""
    source = Source(name=public_name(str(location)), hrefs=(str(location),))
    with open_raster(source, placed=False) as dataset:
        bands = choose_bands(dataset, source.name, None)
        check_readable(dataset, source.name)
        step = math.ceil(max(dataset.shape) / longest_side)
        values = read_values(dataset, bands, Window(0, 0, dataset.width, dataset.height), step)
        return look_of(dataset, bands).to_rgb(values)
