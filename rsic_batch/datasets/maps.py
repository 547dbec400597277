"""A caption layer, or a GIS file made from one, whose captions the user has corrected."""

import json
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError

from rsic_batch.datasets.assemble import Dataset, assemble
from rsic_batch.datasets.corrections import ChangedRows
from rsic_batch.datasets.example import Cut, Labels
from rsic_batch.datasets.rows import Problem, Row, tags_of, text_of
from rsic_batch.datasets.splits import seeded_split, split_of_file
from rsic_batch.errors import InputError
from rsic_batch.layer.imagery import SceneFinder
from rsic_batch.layer.manifest import Settings
from rsic_batch.layer.reader import open_layer
from rsic_batch.scenes import Scene
from rsic_batch.storage import Location

_WINDOW = ["col_off", "row_off", "width", "height"]
_PLACE = ["tile_id", "scene", *_WINDOW]
_TILES_IN_A_PLACE = 100  # About; but a map always has ten places or more.
_MOST_SHARED_GROUND = 0.01  # Neighbours' edges cross a little once they are reprojected.


def read_maps(
    files: list[Location], root: Location, hold_out: bool, choose: ChangedRows | None = None
) -> Dataset:
    """Each captioned tile, or each that is chosen, is an example. Whole places are held out."""
    rows, problems, footprints = [], {}, {}
    for file in files:
        tiles, notes, settings = _read_tiles(file)
        place = file.parent if file.is_file() else file
        if choose:
            tiles = choose(tiles, notes, file)
            place = choose.layer.location if choose.layer else place
        finder = SceneFinder(place, settings)
        in_degrees = tiles.geometry.to_crs("OGC:CRS84") if tiles.crs else [None] * len(tiles)
        features = zip(tiles.index, tiles.iterfeatures(na="null"), in_degrees, strict=True)
        for number, feature, footprint in features:
            origin, tile = f"{file.name}, row {number + 1}", feature["properties"]
            if not feature["geometry"] or any(tile[name] is None for name in _PLACE):
                message = "it is no tile of a scene, as when a shape is drawn by hand. Remove it."
                problems[origin] = Problem("missing image", origin, message)
                continue
            try:
                scene = finder.scene_of(tile, footprint)
            except InputError as error:
                problems.setdefault(str(error), Problem("missing image", origin, str(error)))
                continue
            rows.append(_row(origin, tile, scene, split_of_file(file.name)))
            footprints[origin] = tiles.geometry[number]
    dataset = assemble(rows, root, hold_out=False)
    dataset.problems += problems.values()
    if hold_out and dataset.examples and not any(row.split for row in rows):
        _split_by_place(dataset, gpd.GeoSeries([footprints[e.origin] for e in dataset.examples]))
    return dataset


def _read_tiles(file: Location) -> tuple[gpd.GeoDataFrame, dict[str, Any], Settings]:
    """The rows, what the export noted of their layer, and the settings that cut their pixels."""
    try:
        if not file.is_file():
            tiles = open_layer(file).read()
            notes = tiles.attrs
        elif file.suffix == ".parquet":
            tiles = gpd.read_parquet(file.path, filesystem=file.filesystem)
            stored = pq.read_schema(file.path, filesystem=file.filesystem).metadata
            own = {key.decode(): text.decode() for key, text in stored.items() if b"RSIC_" in key}
            notes = tiles.attrs | own
        else:
            # By its path, so that edits which an open GIS still keeps beside the file are seen.
            source = file.path if file.is_local else file.read()
            tiles = gpd.read_file(source, layer=0)
            is_json = file.suffix == ".geojson"
            notes = (
                json.loads(file.read())
                if is_json
                else pyogrio.read_info(source, layer=0)["layer_metadata"]
            )
        settings = Settings.model_validate_json((notes or {}).get("RSIC_SETTINGS", "{}"))
    except (ValueError, DataSourceError, DataLayerError) as error:
        raise InputError(f"{file} cannot be read as a map: {error}") from error
    tiles = tiles.rename(columns=str.lower).reset_index(drop=True)
    if missing := [name for name in (*_PLACE, "caption", "geometry") if name not in tiles]:
        raise InputError(
            f"{file} lacks the columns {', '.join(missing)}. "
            "Export the layer again with `rsic export`, and keep its columns."
        )
    return tiles, notes or {}, settings


def _row(origin: str, tile: dict[str, Any], scene: Scene, split: str | None) -> Row:
    col_off, row_off, width, height = (int(tile[name]) for name in _WINDOW)
    crs = scene.georeference.crs if scene.needs_crs else None
    return Row(
        origin,
        image=scene.name,
        captions=[text_of(tile["caption"])],
        scene_class=text_of(tile.get("scene_class")),
        split=text_of(tile.get("split") or split),
        cut=Cut((col_off, row_off, width, height), scene.bands, crs, scene),
        tile_id=tile["tile_id"],
        labels=Labels(tags_of(tile.get("tags")), width_m=max(width, height) * scene.pixel_m),
    )


def _split_by_place(dataset: Dataset, footprints: gpd.GeoSeries) -> None:
    """Neighbouring tiles look alike, so runs of them along a space-filling curve stay together."""
    count = len(footprints)
    runs = min(count, max(10, count // _TILES_IN_A_PLACE))
    along = np.lexsort(([each.id for each in dataset.examples], footprints.hilbert_distance()))
    places = [str(rank * runs // count) for rank in np.argsort(along)]
    split_of = seeded_split(places)
    examples = [
        replace(e, split=split_of[p]) for e, p in zip(dataset.examples, places, strict=True)
    ]
    leaking = _leaking(np.array([each.split for each in examples]), footprints)
    dataset.examples = [each for i, each in enumerate(examples) if i not in leaking]
    dataset.seeded_split = True
    for example in (examples[i] for i in sorted(leaking)):
        message = f"{example.id} would be held out but overlaps another split, so is left out."
        dataset.problems.append(
            Problem("overlapping tile", example.origin, message, is_error=False)
        )


def _leaking(splits: NDArray[np.str_], footprints: gpd.GeoSeries) -> set[int]:
    """The held-out tiles that share ground with a tile of another split."""
    shapes, held = footprints.make_valid().to_numpy(), np.flatnonzero(splits != "train")
    found, other = shapely.STRtree(shapes).query(shapes[held], predicate="intersects")
    one, areas = held[found], shapely.area(shapes)
    shared = shapely.area(shapely.intersection(shapes[one], shapes[other]))
    overlap = shared > _MOST_SHARED_GROUND * np.minimum(areas[one], areas[other])
    return set(one[overlap & (splits[one] != splits[other])].tolist())
