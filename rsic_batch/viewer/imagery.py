"""Pictures of a layer's scenes: squares of the map, and thumbnails."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw
from rasterio import DatasetReader
from rasterio.enums import ColorInterp
from rasterio.vrt import WarpedVRT
from rio_tiler.errors import NoOverviewWarning, TileOutsideBounds, ZoomOutsideNativeRangeWarning
from rio_tiler.io import Reader

from rsic_batch.errors import RsicError
from rsic_batch.layer.imagery import scene_id_of
from rsic_batch.layer.reader import Layer
from rsic_batch.scenes import Scene, open_raster, read_window, scene_radiometry
from rsic_batch.scenes.source import digest
from rsic_batch.viewer.mercator import PIXELS, MapTile
from rsic_batch.viewer.scenes import Levels, Scenes
from rsic_batch.viewer.sources import Sources

# Past these a map square would take many seconds, so its imagery waits for a closer zoom.
_MOST_SCENES = 64
_MOST_PIXELS_WITHOUT_OVERVIEWS = 8192**2


class Imagery:
    def __init__(self, layer: Layer) -> None:
        for category in (NoOverviewWarning, ZoomOutsideNativeRangeWarning):  # A map has any zoom.
            warnings.filterwarnings("ignore", category=category)
        self.scenes = Scenes(layer.manifest.scenes)
        self.sources = Sources(layer.manifest.scenes, layer.location)
        self._version = digest(*(record.model_dump_json() for record in layer.manifest.scenes))

    def status(self) -> dict[str, Any]:
        """The scenes that cannot be shown, by cause, and a version of the imagery."""
        faults = self.sources.sweep()
        problems: dict[str, list[str]] = {}
        names, numbers = self.scenes.names, self.scenes.numbers
        for name, fault in sorted((names[numbers[key]], fault) for key, fault in faults.items()):
            problems.setdefault(fault, []).append(name)
        return {"problems": problems, "version": digest(self._version, *sorted(faults))}

    def thumbnail(self, row: dict[str, Any]) -> Image.Image:
        window = row["col_off"], row["row_off"], row["width"], row["height"]
        with self.sources.reading(scene_id_of(row["tile_id"]), window) as scene:
            return Image.fromarray(read_window(scene, *window, pad=True))

    def draw(self, square: MapTile, levels: Levels) -> tuple[Image.Image, bool]:
        """The square's picture, and whether every scene in it could be read."""
        picture, whole = Image.new("RGBA", (PIXELS, PIXELS)), True
        box = shapely.box(*square.bounds())
        near = self.scenes.touching(box, levels)
        shares = shapely.area(shapely.intersection(self.scenes.outlines[near], box)) / box.area
        chosen = np.sort(np.argsort(shares, kind="stable")[-_MOST_SCENES:])
        for number, share in zip(near[chosen], shares[chosen], strict=True):
            outline = self.scenes.outlines[number]
            if outline.area / box.area * PIXELS**2 < 16:  # The overlay's dot would hide it.
                continue
            try:
                with self.sources.reading(self.scenes.records[number].id, square) as scene:
                    source_pixels = scene.box[2:].prod() * share * box.area / outline.area
                    picture.alpha_composite(_draw_scene(scene, square, source_pixels))
            except TileOutsideBounds:
                continue
            except RsicError:
                whole = False
                for corners in square.rings([outline])[1]:  # No lower scene may stand in for it.
                    ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), (0, 0, 0, 0))
        return picture, whole


def _draw_scene(scene: Scene, square: MapTile, source_pixels: float) -> Image.Image:
    radiometry = scene_radiometry(scene)
    with open_raster(scene.source) as raster:
        dataset = raster.dataset
        if source_pixels > _MOST_PIXELS_WITHOUT_OVERVIEWS and not dataset.overviews(1):
            return Image.new("RGBA", (PIXELS, PIXELS))
        with _placed(dataset, scene) as placed:
            smooth = "bilinear" if radiometry.palette is None else "nearest"
            data = Reader(None, dataset=placed).tile(
                square.x, square.y, square.z, PIXELS, indexes=scene.indexes, reproject_method=smooth
            )
    if data.alpha_mask is None:
        shown = ~np.ma.getmaskarray(data.array).all(axis=0)
    else:
        shown = data.alpha_mask > 0  # Not its value: the band may really be infrared.
    return Image.fromarray(np.dstack([radiometry.to_rgb(data.array.data), shown * np.uint8(255)]))


@contextmanager
def _placed(dataset: DatasetReader, scene: Scene) -> Iterator[DatasetReader | WarpedVRT]:
    """rio-tiler wants a raster that is north up and states its CRS."""
    georeference, transform = scene.georeference, dataset.transform
    if georeference.transform and dataset.crs and transform.a > 0 > transform.e:
        yield dataset
        return
    method = (
        "GEOTRANSFORM"
        if georeference.transform
        else "GCP_POLYNOMIAL"
        if georeference.gcps
        else "RPC"
    )
    with WarpedVRT(
        dataset,
        src_crs=georeference.crs,
        crs=georeference.crs,
        add_alpha=dataset.nodata is None and ColorInterp.alpha not in dataset.colorinterp,
        SRC_METHOD=method,
        RPC_HEIGHT=dataset.rpcs.height_off if dataset.rpcs else 0,
    ) as placed:
        yield placed
