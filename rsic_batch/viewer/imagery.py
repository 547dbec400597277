"""Pictures from the scenes that a layer's manifest names, and from no other file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import shapely
from PIL import Image
from rasterio import DatasetReader
from rasterio.enums import ColorInterp
from rasterio.vrt import WarpedVRT
from rio_tiler.errors import NoOverviewWarning, TileOutsideBounds, ZoomOutsideNativeRangeWarning
from rio_tiler.io import Reader

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.imagery import find_scene, scene_id_of, scene_of
from rsic_batch.layer.reader import Layer
from rsic_batch.scenes import Scene, open_raster, read_window, scene_radiometry
from rsic_batch.viewer.mercator import PIXELS, MapTile

# Past these a map square would take many seconds, so its imagery waits for a closer zoom.
_MOST_SCENES = 64
_MOST_PIXELS_WITHOUT_OVERVIEWS = 8192**2

_log = logging.getLogger(__name__)


class Imagery:
    def __init__(self, layer: Layer) -> None:
        for category in (NoOverviewWarning, ZoomOutsideNativeRangeWarning):  # A map has any zoom.
            warnings.filterwarnings("ignore", category=category)
        self._layer = layer.location
        self._records = {record.id: record for record in layer.manifest.scenes if record.reading}
        self._found: dict[str, Scene] = {}
        self.scenes = [scene_of(record) for record in self._records.values()]
        self.outlines = np.array([scene.footprint() for scene in self.scenes], object)
        self.problems: dict[str, str] = {}
        self._tree = shapely.STRtree(self.outlines)

    def thumbnail(self, row: dict[str, Any]) -> Image.Image:
        scene_id = scene_id_of(row["tile_id"])
        if scene_id not in self._records:
            raise InputError(f"The layer's manifest does not say how to read {row['scene']}.")
        window = row["col_off"], row["row_off"], row["width"], row["height"]
        return Image.fromarray(read_window(self._find(scene_id), *window, pad=True))

    def draw(self, square: MapTile) -> Image.Image:
        picture = Image.new("RGBA", (PIXELS, PIXELS))
        box = shapely.box(*square.bounds())
        near = np.sort(self._tree.query(box, "intersects"))
        shares = shapely.area(shapely.intersection(self.outlines[near], box)) / box.area
        chosen = np.sort(np.argsort(-shares, kind="stable")[:_MOST_SCENES])
        for number, share in zip(near[chosen], shares[chosen], strict=True):
            scene, outline = self.scenes[number], self.outlines[number]
            if outline.area / box.area * PIXELS**2 < 16:  # The overlay's dot would hide it.
                continue
            source_pixels = scene.box[2:].prod() * share * box.area / outline.area
            try:
                picture.alpha_composite(_draw_scene(self._find(scene.id), square, source_pixels))
            except TileOutsideBounds:
                continue
            except RsicError as error:
                if scene.name not in self.problems:
                    _log.warning("%s", error)
                self.problems[scene.name] = str(error)
        return picture

    def _find(self, scene_id: str) -> Scene:
        if scene_id not in self._found:
            self._found[scene_id] = find_scene(self._records[scene_id], self._layer)
        return self._found[scene_id]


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
