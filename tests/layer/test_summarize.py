import json
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import geopandas
import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod
from shapely.affinity import rotate

from rsic_batch import InputError
from rsic_batch.api.summarize import summarize
from rsic_batch.layer.summary import shapes as summary_shapes
from rsic_batch.layer.summary import totals
from tests.layer.export.files import FORMATS, read
from tests.layer.search.layers import (
    ACROSS_180,
    SIDE,
    add_part,
    new_layer,
    plan_part,
    rsic,
    squares,
)

CLASSES = ["forest", "pond", "beach"]
WEST_HALF = shapely.box(9.99, 49.99, 10 + 1.5 * SIDE, 50.01)
EAST_HALF = shapely.box(10 + 1.5 * SIDE, 49.99, 10.01, 50.01)


def hectares(shape):
    """By another method than the product's: geodesics, a few metres long."""
    pieces = [piece for piece in shapely.get_parts(shape) if piece.area]
    rings = shapely.orient_polygons(shapely.segmentize(pieces, SIDE / 4))
    return sum(Geod(ellps="WGS84").geometry_area_perimeter(each)[0] for each in rings) / 10_000


@pytest.fixture
def layer(tmp_path):
    """Three tiles in a row. The border between the halves runs through the middle one."""
    folder = new_layer(tmp_path / "layer", classes=CLASSES)
    classes, tags = ["forest", "pond", None], ["trees", "water;trees", None]
    add_part(folder, "a", squares(3), scene_class=classes, tags=tags)
    return folder


@pytest.fixture
def districts():
    columns = {"name": ["=West\x1b[2J", "East", "Nowhere"], "code": [1, 2, 3]}
    frame = geopandas.GeoDataFrame(columns, geometry=[WEST_HALF, EAST_HALF, None], crs=4326)
    return frame.to_crs(32632)


TILE = hectares(squares(1)[0])


def test_the_whole_layer_is_one_row(layer):
    (row,) = summarize(layer).drop(columns="geometry").to_dict("records")
    areas = {"ha_beach": 0, "ha_forest": TILE, "ha_pond": TILE, "ha_unclassified": TILE}
    assert row == pytest.approx(areas | {"tiles_trees": 2, "tiles_water": 1}, rel=1e-5)


def test_districts_keep_their_columns_index_and_shapes(layer, districts):
    districts.index = [7, 7, 2]
    found = summarize(layer, districts)
    assert found[districts.columns].equals(districts)
    assert found.crs == districts.crs
    assert found.ha_pond.tolist() == pytest.approx([TILE / 2, TILE / 2, 0], rel=1e-3)
    assert found.tiles_trees.tolist() == pytest.approx([1.5, 0.5, 0], rel=1e-3)


def grid(column, row, across, stride, turn):
    """Tiles of 4 pixels and their windows, the last moved inward as layer format 1 did."""
    starts = np.unique([*range(0, across - 4, stride), across - 4])
    cols, rows = (each.ravel() for each in np.meshgrid(starts, starts))
    x, y = 10 + (column + cols) * SIDE / 4, 50 + (row + rows) * SIDE / 4
    shapes = [rotate(box, turn, (10, 50)) for box in shapely.box(x, y, x + SIDE, y + SIDE)]
    return shapes, {"col_off": cols, "row_off": rows, "width": 0 * cols + 4, "height": 0 * cols + 4}


offsets, turns = st.integers(0, 12), st.sampled_from([0, 0, 3, 40])
grids = st.tuples(offsets, offsets, st.integers(4, 12), st.integers(2, 4), turns)
scenes = st.lists(st.tuples(grids, st.sampled_from([None, 2016, 2020])), min_size=1, max_size=3)
points = st.tuples(st.integers(-8, 30), st.integers(-8, 30))
outlines = st.lists(st.lists(points, min_size=3, max_size=7), max_size=3)


@pytest.mark.filterwarnings("ignore:.*no date")
@settings(max_examples=40)
@given(scenes, outlines)
def test_any_overlaps_and_borders_add_up_as_plain_geometry_does(scenes, outlines):
    rings = [shapely.Polygon(np.array(each) * SIDE / 4 + (10, 50)) for each in outlines]
    everything = shapely.box(9.99, 49.99, 10.01, 50.01)
    districts = [everything, *rings, everything - squares(1)[0].buffer(-SIDE / 4)]
    random, tiles = np.random.default_rng(0), []
    with TemporaryDirectory() as folder, mock.patch.object(totals, "BATCH_TILES", 16):
        layer = new_layer(Path(folder), classes=CLASSES)
        for number, (layout, year) in enumerate(scenes):
            shapes, windows = grid(*layout)
            classes, sureness = random.choice(CLASSES, len(shapes)), random.random(len(shapes))
            dates = [year and datetime(year, 1, 1, tzinfo=UTC)] * len(shapes)
            columns = {"scene_class": classes, "confidence": sureness.astype(np.float32)}
            add_part(layer, f"s{9 - number}", shapes, acquired=dates, **columns, **windows)
            ranks = [(year or 0, number, each) for each in sureness]
            tiles += zip(ranks, shapes, classes, strict=True)
        found, whole = summarize(layer, districts), summarize(layer)

    _, shapes, classes = map(np.array, zip(*sorted(tiles, reverse=True), strict=True))
    left = np.array([shape - shapely.union_all(shapes[:n]) for n, shape in enumerate(shapes)])
    for name in CLASSES:
        expected = [hectares(left[classes == name] & shapely.make_valid(d)) for d in districts]
        assert found[f"ha_{name}"].tolist() == pytest.approx(expected, abs=1e-3)
        assert whole[f"ha_{name}"][0] == pytest.approx(expected[0], abs=1e-3)


def test_tags_under_a_newer_scene_are_not_counted(layer):
    add_part(layer, "b", squares(1), tags=["houses"], acquired=[datetime(2020, 1, 1, tzinfo=UTC)])
    with pytest.warns(UserWarning, match=f"{TILE:.2f} ha of scenes with no date"):
        assert summarize(layer)[["tiles_houses", "tiles_trees"]].to_numpy().tolist() == [[1, 1]]


@pytest.mark.parametrize("south", [-80, 0, 60])
def test_large_tiles_are_measured_on_the_ellipsoid(tmp_path, south):
    shape = shapely.box(0, south, 1, south + 1)
    add_part(new_layer(tmp_path), "a", [shape], scene_class=["forest"])
    assert summarize(tmp_path).ha_forest[0] == pytest.approx(hectares(shape), rel=1e-4)


@settings(max_examples=30)
@given(st.lists(st.lists(points, min_size=3, max_size=5), max_size=8), st.integers(0, 3))
def test_areas_read_from_wkb_are_those_of_the_decoded_shapes(outlines, skip):
    shapes = np.array([shapely.Polygon(outline) for outline in outlines], object)
    wkb = pa.array(shapely.to_wkb(shapes), pa.binary())[skip:]
    found = summary_shapes.footprint_hectares(wkb, shapely.bounds(shapes[skip:]))
    assert found == pytest.approx(summary_shapes.hectares(shapes[skip:]))


def test_a_tile_across_180_is_shared_out(tmp_path):
    add_part(new_layer(tmp_path), "a", [ACROSS_180], scene_class=["forest"])
    found = summarize(tmp_path, [shapely.box(179, -1, 181, 1), shapely.box(-180, -1, -179, 1)])
    assert found.ha_forest.tolist() == pytest.approx(
        hectares(ACROSS_180) * np.array([1, 0.5]), 1e-5
    )


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_result_becomes_a_file(layer, districts, tmp_path, suffix):
    districts.to_file(tmp_path / "districts.gpkg")
    file = tmp_path / f"out{suffix}"
    for _ in range(2):
        assert rsic("summarize", layer, "--by", tmp_path / "districts.gpkg", "-o", file) == 0
    found = read(file)
    assert found.name[0] == "'" * (suffix == ".csv") + districts.name[0]
    assert found.ha_forest.astype(float).tolist() == pytest.approx([TILE, 0, 0], rel=1e-5)


def test_the_command_prints_a_table_or_json(layer, districts, tmp_path, capsys):
    districts.assign(founded=datetime(1900, 1, 2), share=np.nan).to_file(tmp_path / "d.gpkg")
    assert rsic("summarize", layer) == 0
    assert f"{3 * TILE:.2f}" in capsys.readouterr().out
    assert rsic("summarize", layer, "--by", tmp_path / "d.gpkg") == 0
    printed = capsys.readouterr().out
    assert "West" in printed and "trees 1.5" in printed and "\x1b" not in printed
    assert rsic("summarize", layer, "--by", tmp_path / "d.gpkg", "--json") == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["code"], row["share"], row["founded"][:10]) for row in rows] == [
        (code, None, "1900-01-02") for code in (1, 2, 3)
    ]
    assert rows[0]["ha_forest"] == pytest.approx(TILE, rel=1e-5)


def test_an_empty_layer_has_no_hectares(tmp_path, districts):
    layer = new_layer(tmp_path, classes=CLASSES)
    assert summarize(layer).ha_pond.tolist() == [0]
    assert summarize(layer, districts).ha_pond.tolist() == [0, 0, 0]


def test_what_is_missing_is_said(layer):
    plan_part(layer, "b", 5)
    add_part(layer, "c", squares(2, west=11)).file.publish(b"damaged")
    with pytest.warns(UserWarning, match="5 tiles are not captioned yet; 2 tiles are in"):
        assert summarize(layer).tiles_trees[0] == 2


def test_bad_requests_are_refused(layer, districts, tmp_path):
    districts.to_file(file := tmp_path / "d.gpkg")
    for arguments, message in (
        ([districts.centroid], "no polygons"),
        ([districts.assign(ha_pond=1)], "already has a column ha_pond"),
        ([file, file], "is an input"),
    ):
        with pytest.raises(InputError, match=message):
            summarize(layer, *arguments, overwrite=True)
