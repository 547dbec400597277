"""The two pipelines that every speed claim is measured against, from scene to GeoParquet.

Both use the product's weights, beam width and choice among candidates, in float32.
- per-tile: one tile at a time and no cache, as the first paper's code does it.
- stock: a window read for each tile, batches of 32, eager torch, the transformers cache.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import rasterio
import torch
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.windows import Window
from shapely import box

from benchmarks.plain_decoding import PlainBatch, Stock, Uncached
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.inference.judge import Judge
from rsic_batch.inference.networks import load_captioner, load_encoder
from rsic_batch.models.beam_search import beam_search
from rsic_batch.models.hardware import Hardware

KINDS: dict[str, tuple[int, type[Stock | Uncached]]] = {
    "stock": (32, Stock),
    "per-tile": (1, Uncached),
}


class Baseline:
    def __init__(self, model: ModelFolder, kind: str) -> None:
        self._batch_size, self._stepper = KINDS[kind]
        self._info, self._judge = model.info, Judge(model)
        hardware = Hardware.detect("float32")
        self._device = hardware.device
        self._encoder = load_encoder(model).to(hardware.device)
        self._captioner = load_captioner(model, self._encoder, hardware)

    def run(self, scenes: Sequence[Path], output: Path, limit: int) -> geopandas.GeoDataFrame:
        """Caption the first `limit` tiles of scenes that share a CRS."""
        tiles, rows, captions = islice(self._tiles(scenes), limit), [], []
        while batch := list(islice(tiles, self._batch_size)):
            captions.append(self.caption(np.stack([pixels for pixels, _ in batch])))
            rows += [row for _, row in batch]
        columns = vars(Captions.concatenate(captions)).copy()
        np.save(output.with_suffix(".npy"), columns.pop("embedding"))
        layer = geopandas.GeoDataFrame(rows, crs=self._crs).assign(**columns).to_crs("OGC:CRS84")
        layer.to_parquet(output)
        return layer

    @torch.inference_mode()
    def caption(self, tiles: NDArray[np.uint8]) -> Captions:
        captioner, judge, selection = self._captioner, self._judge, self._info.selection
        # Contiguous planes, as rasterio reads them and as torch lays tensors out by default.
        planes = torch.from_numpy(tiles).to(self._device)
        maps = self._encoder.backbone(planes.permute(0, 2, 3, 1))
        pooled = maps.pooled()
        seen = self._encoder.embed(pooled), self._encoder.outlier_odds(pooled)
        evidence = judge.gather(*(each.cpu().numpy() for each in seen))
        ballots = judge.ballots(evidence)
        prompts = captioner.prompts(judge.prompts(ballots))
        batch = PlainBatch(captioner, captioner.decoder.neck(maps), prompts)
        stepper = self._stepper(batch, selection.beam_width)
        found = beam_search(
            stepper,
            selection.beam_width,
            captioner.spec.max_tokens,
            selection.margin,
            selection.lag,
        )
        hypotheses = captioner.vocabulary.sentences(*found)
        score = partial(captioner.score, scorer=batch.score)
        ballots = judge.with_hypotheses(ballots, hypotheses, score)
        return judge.decide(evidence, ballots, "fusion")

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
