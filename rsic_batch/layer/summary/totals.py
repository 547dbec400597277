"""Read a layer's tiles, trim and cut them a batch at a time, and add up the pieces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray
from scipy import sparse

from rsic_batch.layer.gaps import Gaps, find_gaps, read_sound
from rsic_batch.layer.parts import part_name
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.summary.districts import Districts, hectares
from rsic_batch.layer.summary.overlaps import COLUMNS, Overlaps, Shapes

UNCLASSIFIED = "unclassified"
BATCH_TILES = 32_768

Amounts = dict[str, NDArray[np.float64]]


class Totals(NamedTuple):
    """Each array has a number for each district, or one for the whole layer."""

    hectares: Amounts  # By class.
    tiles: Amounts  # By tag. A cut tile counts as its share.
    extent: shapely.Geometry | None  # The box around the layer's tiles.
    gaps: Gaps


def add_up(layer: Layer, districts: Shapes | None = None) -> Totals:
    """`districts` are valid shapes in longitude and latitude. Without them, it is all one."""
    count = 1 if districts is None else len(districts)
    columns = [*COLUMNS, "scene_class", "tags"]
    unreadable: list[str] = []
    parts = dict(read_sound(layer.parts, lambda part: part.read(columns), unreadable))
    gaps = find_gaps(layer, unreadable)
    model = layer.manifest.model
    if not parts:
        areas, counts = (
            {n: np.zeros(count) for n in sorted(s)} for s in (model.classes, model.tags)
        )
        return Totals(areas, counts, None, gaps)

    scene_of = {
        part_name(scene.id, unit): number
        for number, scene in enumerate(layer.manifest.scenes)
        for unit in scene.units
    }
    tiles = pa.concat_tables(parts.values())
    overlaps = Overlaps(tiles, [*map(len, parts.values())], [scene_of[p.name] for p in parts])
    cutter = None if districts is None else Districts(districts)
    classes = _Labels(model.classes, tiles["scene_class"].fill_null(UNCLASSIFIED), several=False)
    tags = _Labels(model.tags, tiles["tags"], several=True)
    by_class, by_tag = (np.zeros((count, len(each.names))) for each in (classes, tags))
    boxes = []
    for start in range(0, len(tiles), BATCH_TILES):
        batch = slice(start, start + BATCH_TILES)
        footprints = shapely.from_wkb(tiles["geometry"][batch])
        boxes.append(shapely.box(*shapely.total_bounds(footprints)))
        left = overlaps.trim(footprints, start)
        if cutter:
            row, district, area = cutter.cut(left)
        else:
            row, district, area = np.arange(len(left)), np.zeros(len(left), int), hectares(left)
        ground = sparse.csr_array((area, (district, row)), (count, len(left)))
        shares = ground / np.maximum(hectares(footprints), np.finfo(float).tiny)
        by_class += (ground @ classes.members[batch]).toarray()
        by_tag += (shares @ tags.members[batch]).toarray()
    return Totals(
        dict(zip(classes.names, by_class.T, strict=True)),
        dict(zip(tags.names, by_tag.T, strict=True)),
        shapely.box(*shapely.total_bounds(boxes)),
        gaps,
    )


class _Labels:
    """`names` are the model's and any others in the column. `members` is [tiles, names], 0 or 1."""

    def __init__(self, known: Sequence[str], column: pa.ChunkedArray, several: bool) -> None:
        texts = column.fill_null("").combine_chunks()
        labels, rows = texts, np.arange(len(texts))
        if several:
            lists = pc.split_pattern(texts, ";")
            labels, rows = lists.flatten(), lists.value_parent_indices().to_numpy()
        self.names = sorted({*known, *labels.unique().to_pylist()} - {""})
        places = pc.index_in(labels, pa.array(self.names, pa.string())).fill_null(-1).to_numpy()
        pairs = rows[places >= 0], places[places >= 0]
        shape = len(texts), len(self.names)
        self.members = sparse.csr_array((np.ones(len(pairs[0]), bool), pairs), shape)
