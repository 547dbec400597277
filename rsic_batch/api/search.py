"""Search a layer by words, by example and by place."""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rsic_batch.cluster.jobs import in_ray_job
from rsic_batch.dates import parse_period
from rsic_batch.errors import InputError
from rsic_batch.layer.reader import open_layer, to_geodataframe
from rsic_batch.layer.search import Filters, Hits, SearchIndex
from rsic_batch.layer.search.filters import parse_bbox
from rsic_batch.layer.search.index import TileIds, listed
from rsic_batch.layer.search.segments import Embeddings

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from rsic_batch.scenes.features import Shapes

Path = str | os.PathLike[str]


def search(
    layer: Path,
    text: str | None = None,
    *,
    like: TileIds = None,
    unlike: TileIds = None,
    bbox: str | Sequence[float] | None = None,
    within: "Shapes | None" = None,
    classes: str | Sequence[str] = (),
    tags: str | Sequence[str] = (),
    acquired: str | None = None,
    min_confidence: float = 0.0,
    k: int | None = 10,
    ray: str | None = None,
) -> "GeoDataFrame":
    """The best `k` tiles (all, if None) with the columns `score` and `uncertain`, best first.

    `text` matches tags, captions and pixels. `like` and `unlike` are ids of tiles to resemble and
    to avoid. A hit has one of `classes`, all of `tags`, and a date within `acquired`, such as
    "2020-04/2021".
    `bbox` is west, south, east and north in degrees. `within` is a vector file, a GeoDataFrame or
    shapes in degrees. `ray` is "local" or a cluster's address, where a large layer's index is
    built. Warns when the model has no word for something in `text`, when nothing is found, and
    when the layer is unfinished or damaged.
    """
    filters = make_filters(bbox, within, classes, min_confidence, tags, acquired)
    hits = find(layer, text, like, unlike, filters, k, ray)
    if hits.note:
        warnings.warn(hits.note, stacklevel=2)
    return to_geodataframe(hits.rows)


def make_filters(
    bbox: str | Sequence[float] | None,
    within: "Shapes | None",
    classes: str | Sequence[str],
    min_confidence: float,
    tags: str | Sequence[str],
    acquired: str | None,
) -> Filters:
    areas = [] if bbox is None else [parse_bbox(bbox)]
    if within is not None:
        from rsic_batch.scenes.features import read_aoi  # Loads GDAL.

        areas.append(read_aoi(within))
    classes, tags = ([each] if isinstance(each, str) else each for each in (classes, tags))
    period = None if acquired is None else parse_period(str(acquired))
    return Filters(areas, classes, min_confidence, tags, period)


def find(
    layer: Path,
    text: str | None,
    like: TileIds,
    unlike: TileIds,
    filters: Filters,
    k: int | None,
    ray: str | None,
) -> Hits:
    opened = open_layer(layer)
    like = listed(like)
    if text is None and not like and not filters:
        raise InputError("Say what to find: some words, a tile that it is like, or a filter.")
    compress = partial(_compress_on_ray, ray) if ray or in_ray_job() else None
    return SearchIndex(opened, compress).search(text, like, filters, k, unlike=unlike)


def _compress_on_ray(address: str | None, shards: Sequence[Embeddings]) -> Iterable[bytes]:
    from rsic_batch.cluster.tile_index import compress_on_ray  # Only if there is work for Ray.

    return compress_on_ray(address, shards)
