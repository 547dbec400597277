"""The two pipelines that every speed claim is measured against, from scene to GeoParquet.

Both use the product's weights, beam width and choice among candidates, in float32.
- per-tile: one tile at a time and no cache, as the first paper's code does it.
- stock: a window read for each tile, batches of 32, eager torch, the transformers cache.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.windows import Window
from shapely import box

from benchmarks.plain_decoding import PlainCaptioner, Stock, Uncached
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.encode import Encode
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.inference.generate import Generator
from rsic_batch.inference.networks import load_captioner, load_encoder
from rsic_batch.models.backends.fast_encoder import FastEncoder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.encoder import Encoder

KINDS: dict[str, tuple[int, type[Stock | Uncached]]] = {
    "stock": (32, Stock),
    "per-tile": (1, Uncached),
}


class PlainEncoder(FastEncoder):
    """Eager torch on contiguous planes, with nothing folded."""

    def __init__(self, encoder: Encoder, hardware: Hardware) -> None:
        self._encoder, self.hardware = encoder.to(hardware.device), hardware
        self.backbone = encoder.backbone


class Baseline(CaptionEngine):
    """The product's five stages, with plain networks in the first and the fourth."""

    def __init__(self, model: ModelFolder, kind: str) -> None:
        self._info, (self._batch_size, self._stepper) = model.info, KINDS[kind]
        super().__init__(model, "fusion", "float32")

    def _load_networks(self, model: ModelFolder) -> tuple[Encode, Generator]:
        encoder = load_encoder(model)
        captioner = PlainCaptioner(load_captioner(model, encoder, self.hardware), self._stepper)
        plain = PlainEncoder(encoder, replace(self.hardware, encoder_batch=self._batch_size))
        return Encode(plain, captioner.decoder.neck), Generator(captioner, model.info.selection)

    def run(self, scenes: Sequence[Path], output: Path, limit: int) -> geopandas.GeoDataFrame:
        """Caption the first `limit` tiles of scenes that share a CRS."""
        tiles, rows, captions = islice(self._tiles(scenes), limit), [], []
        while batch := list(islice(tiles, self._batch_size)):
            # A view of contiguous planes, as rasterio reads them and as torch likes them.
            captions.append(self(np.stack([pixels for pixels, _ in batch]).transpose(0, 2, 3, 1)))
            rows += [row for _, row in batch]
        joined = Captions.concatenate(captions)
        np.save(output.with_suffix(".npy"), joined.embedding)
        columns = joined.columns()
        layer = geopandas.GeoDataFrame(rows, crs=self._crs).assign(**columns).to_crs("OGC:CRS84")
        layer.to_parquet(output)
        return layer

    def _tiles(self, scenes: Sequence[Path]) -> Iterator[tuple[NDArray[np.uint8], dict[str, Any]]]:
        size = self._info.tile_size
        for path in scenes:
            with rasterio.open(path) as scene:
                self._crs = scene.crs
                side = round(size * max(1, self._info.gsd_m / scene.res[0]))
                for row in range(0, scene.height, side):
                    for column in range(0, scene.width, side):
                        window = Window(column, row, side, side)
                        shape = 3, size, size
                        pixels = scene.read(
                            window=window, out_shape=shape, resampling=Resampling.average
                        )
                        place = {"scene": str(path), "col_off": column, "row_off": row}
                        yield pixels, place | {"geometry": box(*scene.window_bounds(window))}
