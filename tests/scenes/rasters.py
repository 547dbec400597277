"""Generated rasters, and the shortest way from one to its tiles."""

import numpy as np
import pyproj
import rasterio
from PIL import Image
from rasterio.transform import from_origin

from rsic_batch.scenes import Tiles, TileSettings, find_sources, plan_scene, read_unit

TILE = 64
UTM = "EPSG:32633"
WEST, NORTH = 500_000, 6_650_000  # 15 E, 60 N
HALF_METRE = from_origin(WEST, NORTH, 0.5, 0.5)


def ground(height=256, width=256, seed=0):
    """[3, H, W] smooth, well-exposed and reddish, so that flips and swapped bands show."""
    coarse = np.random.default_rng(seed).integers(20, 236, (height // 16 + 2, width // 16 + 2, 3))
    coarse = (coarse * [1, 0.9, 0.75]).astype(np.uint8)
    picture = Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR)
    return np.array(picture).transpose(2, 0, 1).copy()


def write(path, pixels, transform=HALF_METRE, crs=UTM, attributes=None, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    profile = {
        "driver": "GTiff",
        "dtype": pixels.dtype,
        "crs": crs,
        "transform": transform,
    } | profile
    with rasterio.open(path, "w", width=width, height=height, count=count, **profile) as file:
        for name, value in (attributes or {}).items():
            setattr(file, name, value)
        file.write(pixels)
    return path


def sparse(path, side, transform=HALF_METRE, **profile):
    """An open file of any size, with no block written."""
    profile = {"dtype": "uint8", "tiled": True, "compress": "deflate"} | profile
    return rasterio.open(
        path, "w", "GTiff", side, side, 3, UTM, transform, sparse_ok=True, **profile
    )


def mosaic(path, members):
    """A VRT of 8-bit RGB files of one size, in a row that starts where the first lies."""
    with rasterio.open(members[0]) as first:
        (height, width), crs, transform = first.shape, first.crs, first.transform
    size = f'yOff="0" xSize="{width}" ySize="{height}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{member.name}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" {size}/>'
            f'<DstRect xOff="{place * width}" {size}/></SimpleSource>'
            for place, member in enumerate(members)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{width * len(members)}" rasterYSize="{height}"><SRS>{crs}</SRS>'
        f"<GeoTransform>{str(transform.to_gdal())[1:-1]}</GeoTransform>{bands}</VRTDataset>"
    )
    return path


def plan(location, **options):
    settings = TileSettings(**{"tile_size": TILE, "default_gsd": 0.5, "max_gsd": 15} | options)
    [source] = find_sources([location], settings.bands)
    return plan_scene(source, settings)


def read_scene(scene):
    """All tiles as one `Tiles`, in the order of the grid."""
    parts = [read_unit(scene, unit) for unit in scene.units()]
    names = [name for name in vars(parts[0]) if name != "skipped"]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    order = np.lexsort([columns["col_off"], columns["row_off"]])
    skipped = sum(part.skipped for part in parts)
    assert len(order) + skipped == scene.planned
    return Tiles(**{name: column[order] for name, column in columns.items()}, skipped=skipped)


def read(location, **options):
    return read_scene(plan(location, **options))


def cut(pixels):
    """What `read` should give for [3, H, W] pixels that are a whole number of tiles."""
    blocks = pixels.reshape(3, -1, TILE, pixels.shape[2] // TILE, TILE)
    return blocks.transpose(1, 3, 2, 4, 0).reshape(-1, TILE, TILE, 3)


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def sides_m(footprint):
    return np.array(pyproj.Geod(ellps="WGS84").line_lengths(*footprint.exterior.xy))
