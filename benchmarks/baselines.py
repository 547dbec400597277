"""The two pipelines that every speed claim is measured against, from scene to GeoParquet.

Both use the product's weights, beam width and choice among candidates, in float32.
- per-tile: one tile at a time and no cache, as the first paper's code does it.
- stock: a window read for each tile, batches of 32, eager torch, the transformers cache.
"""

from collections.abc import Iterator, Sequence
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

from benchmarks.plain_decoding import PlainEngine
from rsic_batch.inference.captions import Captions


class Baseline(PlainEngine):
    """With plain reading and writing around it."""

    def run(self, scenes: Sequence[Path], output: Path, limit: int) -> geopandas.GeoDataFrame:
        """Caption the first `limit` tiles of scenes that share a CRS."""
        tiles, rows, captions = islice(self._tiles(scenes), limit), [], []
        while batch := list(islice(tiles, self.batch_size)):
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
        size = self.info.tile_size
        for path in scenes:
            with rasterio.open(path) as scene:
                self._crs = scene.crs
                side = round(size * max(1, self.info.gsd_m / scene.res[0]))
                for row in range(0, scene.height, side):
                    for column in range(0, scene.width, side):
                        window = Window(column, row, side, side)
                        shape = 3, size, size
                        pixels = scene.read(
                            window=window, out_shape=shape, resampling=Resampling.average
                        )
                        place = {"scene": str(path), "col_off": column, "row_off": row}
                        yield pixels, place | {"geometry": box(*scene.window_bounds(window))}
