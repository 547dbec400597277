"""Read, caption, write: plain callables, the same in one process and in Ray's actors.

Every unit that goes in comes out, done or failed. A unit's error never stops its neighbours:
only `StopRun` passes through.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rsic_batch.errors import RsicError, StopRun
from rsic_batch.inference.captions import Captions
from rsic_batch.layer.parts import Part, Receipt
from rsic_batch.layer.schema import geo_schema, layer_table
from rsic_batch.pipeline.gpu import device_of
from rsic_batch.pipeline.plan import Work
from rsic_batch.scenes import Tiles, read_unit, redact
from rsic_batch.storage import Location, is_url, mapper, with_retries

Engine = Callable[[NDArray[np.uint8], NDArray[np.float32]], Captions]  # pixels, metres across
Stage = Literal["read", "caption", "write"]

BATCH_TILES = 400  # A step of the search has a large fixed cost, however few tiles share it.


class Fault(NamedTuple):
    stage: Stage
    cause: str


@dataclass(frozen=True)
class Item:
    """A unit on its way through the stages. It leaves with a receipt or a fault."""

    work: Work
    tiles: Tiles | None = None
    captions: Captions | None = None
    device: str | None = None  # What captioned it: "CPU", or a GPU's name.
    receipt: Receipt | None = None
    fault: Fault | None = None

    def failed(self, stage: Stage, error: Exception) -> "Item":
        cause = str(error) if isinstance(error, RsicError) else f"{type(error).__name__}: {error}"
        return Item(self.work, fault=Fault(stage, redact(cause)))


def batches(work: Iterable[Work], tiles: int = BATCH_TILES) -> Iterator[list[Item]]:
    """Whole units, gathered until they fill the model's batch, however small their scenes."""
    batch, size = [], 0
    for each in work:
        batch.append(Item(each))
        size += each.unit.planned
        if size >= tiles:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def read_batch(items: Sequence[Item]) -> list[Item]:
    with mapper(remote=any(_is_remote(item) for item in items)) as each:
        return list(each(_read, items))


def caption_batch(engine: Engine, items: Sequence[Item]) -> list[Item]:
    """One call to the engine for all the units. Their pixels are dropped here."""
    pixels = [item.tiles.pixels for item in items if item.tiles]
    if not pixels:
        return list(items)
    width_m = np.concatenate([i.tiles.gsd_m * i.work.scene.tile_size for i in items if i.tiles])
    try:
        captions = engine(pixels[0] if len(pixels) == 1 else np.concatenate(pixels), width_m)
    except StopRun:
        raise
    except Exception as error:
        if len(items) == 1:
            return [items[0].failed("caption", error)]
        return [result for item in items for result in caption_batch(engine, [item])]
    results, start = [], 0
    for item in items:
        if item.tiles:
            share = captions[start : (start := start + len(item.tiles))]
            bare = replace(item.tiles, pixels=np.empty(0, np.uint8))
            item = Item(item.work, bare, share, device_of(engine))
        results.append(item)
    return results


def write_batch(layer: Location, items: Sequence[Item]) -> list[Item]:
    def write(item: Item) -> Item:
        if item.fault:
            return item
        try:
            receipt = Part(layer, item.work.name).write(*_content(item))
        except OSError as error:
            return item.failed("write", error)
        return Item(item.work, device=item.device, receipt=receipt)

    with mapper(remote=not layer.is_local) as each:
        return list(each(write, items))


def _is_remote(item: Item) -> bool:
    return is_url(item.work.scene.source.hrefs[0])


def _read(item: Item) -> Item:
    read = partial(read_unit, *item.work)
    try:
        # GDAL retries a refused request, but not a reply that breaks off.
        return Item(item.work, with_retries(read) if _is_remote(item) else read())
    except StopRun:
        raise
    except Exception as error:
        return item.failed("read", error)


def _content(item: Item) -> tuple[pa.Table, NDArray[np.float16]]:
    """A part's rows and embeddings."""
    tiles, captions, scene = item.tiles, item.captions, item.work.scene
    if not (tiles and captions):
        return geo_schema().empty_table(), np.empty((0, 0), np.float16)
    columns = captions.columns() | {
        "tile_id": tiles.tile_id,
        "col_off": tiles.col_off,
        "row_off": tiles.row_off,
        "width": tiles.width,
        "height": tiles.height,
        "bands": tiles.bands,
        "scene": [scene.name] * len(tiles),
        "acquired": [scene.acquired] * len(tiles),
        # Rounded, or float32's 0.6 would be shown as 0.6000000238.
        "gsd_m": tiles.gsd_m.astype(float).round(6),
        "valid_fraction": tiles.valid_fraction.astype(float).round(7),
        "unfamiliar": captions.unfamiliar | scene.too_coarse,
    }
    return layer_table(columns, tiles.geometry), captions.embedding
