"""Stream a layer along a Hilbert curve, so that a reader can skip row groups by place."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rsic_batch.layer.gaps import read_sound
from rsic_batch.layer.parts import Part
from rsic_batch.layer.schema import BBOX_FIELDS

BATCH_TILES = 16_384
_LEVELS = 26  # Cells of 0.6 m at the equator; geopandas' curve stops at 600 m.


def sorted_batches(parts: Sequence[Part], unreadable: list[str]) -> Iterator[pa.Table]:
    """A part is a small block of ground. So sort the parts, then the rows of each batch.

    The names of parts that cannot be read are added to `unreadable`.
    """
    middles = dict(read_sound(parts, _middle, unreadable))
    parts = list(middles)
    order = np.argsort(hilbert_distance(np.reshape(list(middles.values()), (-1, 2))), kind="stable")
    held: list[pa.Table] = []
    tiles = 0
    for _, rows in read_sound([parts[i] for i in order], Part.read, unreadable):
        held.append(rows)
        tiles += len(rows)
        if tiles >= BATCH_TILES:
            yield _sorted(held)
            held, tiles = [], 0
    if held:
        yield _sorted(held)


def hilbert_distance(points: NDArray[np.float64]) -> NDArray[np.int64]:
    """How far along one world-wide curve each [longitude, latitude] lies."""
    last = 2**_LEVELS - 1
    x, y = ((points + 180) / 360 * last).astype(np.int64).clip(0, last).T
    distance = np.zeros(len(points), np.int64)
    for level in reversed(range(_LEVELS)):
        east, north = x >> level & 1, y >> level & 1
        distance = distance << 2 | (3 * east ^ north)
        # The curve is turned in the two southern quarters, and mirrored in the eastern of those.
        mirror = last * east
        x, y = np.where(north, x, y ^ mirror), np.where(north, y, x ^ mirror)
    return distance


def _middle(part: Part) -> NDArray[np.float64]:
    return np.asarray(np.median(_centres(part.read(["bbox"])), axis=0))


def _sorted(tables: list[pa.Table]) -> pa.Table:
    rows = pa.concat_tables(tables)
    return rows.take(np.argsort(hilbert_distance(_centres(rows)), kind="stable"))


def _centres(rows: pa.Table) -> NDArray[np.float64]:
    boxes = rows["bbox"].combine_chunks()
    west, south, east, north = (boxes.field(name).to_numpy() for name in BBOX_FIELDS)
    return np.column_stack([west + east, south + north]) / 2
