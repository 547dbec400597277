"""Read a layer's tiles, trim and cut them a batch at a time, and add up the pieces."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from scipy import sparse

from rsic_batch.layer.gaps import Gaps, find_gaps, read_sound
from rsic_batch.layer.parts import Part
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.schema import BBOX_FIELDS
from rsic_batch.layer.summary.districts import Districts
from rsic_batch.layer.summary.overlaps import COLUMNS, Overlaps
from rsic_batch.layer.summary.shapes import (
    Floats,
    Rows,
    Shapes,
    footprint_hectares,
    hectares,
    valid,
)

UNCLASSIFIED = "unclassified"
BATCH_TILES = 32_768
_PARTS_AT_ONCE = 64
_THREADS = min(os.cpu_count() or 1, 4)  # Arrow and GEOS do most of the work outside Python's lock.

Amounts = dict[str, Floats]


class Totals(NamedTuple):
    """Each array has a number for each district, or one for the whole layer."""

    hectares: Amounts  # By class.
    tiles: Amounts  # By tag. A cut tile counts as its share.
    extent: shapely.Geometry | None  # The box around the layer's tiles.
    gaps: Gaps
    undated_hectares: float = 0  # Left out for another scene's, with no date to say which is newer.

    @property
    def note(self) -> str | None:
        """What the user should know before trusting the numbers."""
        undated = round(self.undated_hectares, 2) and (
            f"{self.undated_hectares:,.2f} ha of scenes with no date lie under other scenes, and "
            "are taken to be older. If neither has a date, the one added last counts. "
            "`rsic caption --acquired` dates them."
        )
        return "\n".join(filter(None, [self.gaps.note, undated or None])) or None


def add_up(layer: Layer, districts: Shapes | None = None) -> Totals:
    """`districts` are valid shapes in longitude and latitude. Without them, it is all one."""
    count = 1 if districts is None else len(districts)
    parts, gaps = _read_parts(layer)
    model = layer.manifest.model
    if not parts:
        areas, counts = (
            {n: np.zeros(count) for n in sorted(s)} for s in (model.classes, model.tags)
        )
        return Totals(areas, counts, None, gaps)

    scenes = enumerate(layer.manifest.scenes)
    scene_of = {name: number for number, scene in scenes for name in scene.part_names()}
    tiles = pa.concat_tables(parts.values())
    boxes = tiles["bbox"].combine_chunks()
    bounds = np.column_stack([boxes.field(name) for name in BBOX_FIELDS])
    sizes = [len(rows) for rows in parts.values()]
    part_numbers = np.repeat(np.arange(len(sizes)), sizes)
    overlaps = Overlaps(tiles, bounds, sizes, [scene_of[part.name] for part in parts])
    cutter = None if districts is None else Districts(districts)
    classes, in_class = _members(model.classes, tiles["scene_class"].fill_null(UNCLASSIFIED))
    tags, has_tag = _members(model.tags, tiles["tags"].fill_null(""), separator=";")

    def add_batch(start: int) -> tuple[sparse.csr_array, sparse.csr_array, float]:
        batch = slice(start, start + BATCH_TILES)
        footprints = tiles["geometry"][batch].combine_chunks()
        whole = footprint_hectares(footprints, bounds[batch])
        trimmed, remains, undated = overlaps.trim(batch)
        left = whole.copy()
        left[trimmed] = hectares(remains)
        if cutter:
            inside, crossed = cutter.locate(bounds[batch], part_numbers[batch])
            shapes = _shapes(crossed.tiles, footprints, trimmed, remains)
            pieces = shapely.intersection(shapes, cutter.polygons[crossed.polygons])
            row, polygon = np.concatenate([inside, crossed], axis=1)
            area, district = np.append(left[inside.tiles], hectares(pieces)), cutter.owners[polygon]
            ground = sparse.csr_array((area, (district, row)), (count, len(left)))
        else:
            ground = sparse.csr_array(left[np.newaxis])
        shares = ground / np.maximum(whole, np.finfo(float).tiny)
        return ground @ in_class[batch], shares @ has_tag[batch], undated

    with ThreadPoolExecutor(_THREADS) as pool:
        batches = pool.map(add_batch, range(0, len(tiles), BATCH_TILES))
        by_class, by_tag, undated = (reduce(add, each) for each in zip(*batches, strict=True))
    return Totals(
        dict(zip(classes, by_class.toarray().T, strict=True)),
        dict(zip(tags, by_tag.toarray().T, strict=True)),
        shapely.box(*np.nanmin(bounds[:, :2], axis=0), *np.nanmax(bounds[:, 2:], axis=0)),
        gaps,
        undated,
    )


def _read_parts(layer: Layer) -> tuple[dict[Part, pa.Table], Gaps]:
    columns = [*COLUMNS, "bbox", "scene_class", "tags"]
    unreadable: list[str] = []

    def read_some(start: int) -> dict[Part, pa.Table]:
        some = layer.parts[start : start + _PARTS_AT_ONCE]
        return dict(read_sound(some, lambda part: part.read(columns), unreadable))

    with ThreadPoolExecutor(_THREADS) as pool:
        groups = pool.map(read_some, range(0, len(layer.parts), _PARTS_AT_ONCE))
        parts = {part: rows for group in groups for part, rows in group.items()}
    return parts, find_gaps(layer, unreadable)


def _shapes(rows: Rows, footprints: pa.Array, trimmed: Rows, remains: Shapes) -> Shapes:
    """The ground of `rows`: their footprints, or the `remains` of those that were trimmed."""
    shapes = np.empty(len(footprints), object)
    plain = np.setdiff1d(rows, trimmed)
    shapes[plain], shapes[trimmed] = valid(shapely.from_wkb(footprints.take(plain))), remains
    return shapes[rows]


def _members(
    known: Sequence[str], column: pa.ChunkedArray, separator: str | None = None
) -> tuple[list[str], sparse.csr_array]:
    """The model's names and any others in the column, and [tiles, names] of 0 or 1."""
    coded = column.combine_chunks().dictionary_encode()
    labels, texts = coded.dictionary, np.arange(len(coded.dictionary))
    if separator:
        lists = pc.split_pattern(labels, separator)
        labels, texts = lists.flatten(), lists.value_parent_indices().to_numpy()
    names = sorted({*known, *labels.unique().to_pylist()} - {""})
    places = pc.index_in(labels, pa.array(names, pa.string())).fill_null(-1).to_numpy()
    named = places >= 0
    ones = np.ones(named.sum(), bool), (texts[named], places[named])
    members = sparse.csr_array(ones, (len(coded.dictionary), len(names)))
    return names, members[coded.indices.to_numpy()]
