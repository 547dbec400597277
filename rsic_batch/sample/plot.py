"""A picture of a scene's tiles, each with its caption."""

import textwrap
from pathlib import Path

import rasterio
from geopandas import GeoDataFrame
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

_INCHES_PER_TILE = 2.8
_LABEL = {"facecolor": "black", "alpha": 0.65, "edgecolor": "none", "boxstyle": "round,pad=0.35"}


def draw_captions(scene: Path, tiles: GeoDataFrame, file: Path) -> None:
    with rasterio.open(scene) as raster:
        pixels = raster.read().transpose(1, 2, 0)
    scale = _INCHES_PER_TILE / tiles["width"].max()
    figure = Figure(figsize=(pixels.shape[1] * scale, pixels.shape[0] * scale))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels, extent=(0, pixels.shape[1], pixels.shape[0], 0))
    axes.set_axis_off()
    for tile in tiles.itertuples():
        corner = tile.col_off, tile.row_off
        axes.add_patch(Rectangle(corner, tile.width, tile.height, fill=False, color="white"))
        axes.text(
            tile.col_off + tile.width / 2,
            tile.row_off + tile.height * 0.95,
            textwrap.fill(tile.caption, 32),
            color="white",
            ha="center",
            va="bottom",
            bbox=_LABEL,
            parse_math=False,
        )
    figure.savefig(file, dpi=100)
