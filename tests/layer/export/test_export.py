import csv
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from xml.etree import ElementTree

import duckdb
import geopandas
import numpy as np
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch import InputError, RsicError, export
from rsic_batch.layer.export import order
from tests.layer.export.files import FORMATS, read
from tests.layer.search.layers import ACROSS_180, CAPTIONS, SIDE, add_part, new_layer, squares

pytestmark = pytest.mark.filterwarnings("ignore:More than one layer")  # The other holds the style.


@pytest.mark.parametrize("suffix", FORMATS)
class TestEveryFormat:
    def test_holds_every_tile_where_it_was(self, layer, tmp_path, suffix):
        add_part(layer, "c", [ACROSS_180], caption=['ünï "quoted",\nbroken'], scene_class=[None])
        assert export(layer, tmp_path / f"out{suffix}") == 50
        found = read(tmp_path / f"out{suffix}").set_index("tile_id").sort_index()
        expected = geopandas.read_parquet(layer).set_index("tile_id").sort_index()
        assert set(expected.columns) <= set(found.columns)
        assert found.caption.to_dict() == expected.caption.to_dict()
        assert (
            shapely.hausdorff_distance(found.geometry.array, expected.geometry.array).max() < 1e-8
        )

    def test_reprojects(self, layer, tmp_path, suffix):
        export(layer, tmp_path / f"out{suffix}", "EPSG:32632")
        found = read(tmp_path / f"out{suffix}")
        expected = geopandas.read_parquet(layer).to_crs(32632)
        assert found.total_bounds == pytest.approx(expected.total_bounds, abs=0.01)
        assert suffix == ".csv" or found.crs.to_epsg() == 32632

    def test_an_empty_layer_gives_a_file_that_opens(self, tmp_path, suffix):
        assert export(new_layer(tmp_path / "empty"), tmp_path / f"out{suffix}") == 0
        assert read(tmp_path / f"out{suffix}").empty

    def test_a_failure_keeps_the_earlier_file(self, layer, tmp_path, suffix):
        file = tmp_path / "exports" / f"out{suffix}"
        export(layer, file)
        before = file.read_bytes()
        next(layer.glob("part-b*")).write_bytes(b"damaged")
        with pytest.raises(RsicError, match=r"(?s)part-b.*left as it is"):
            export(layer, file)
        assert file.read_bytes() == before
        assert list(file.parent.iterdir()) == [file]


def test_geoparquet_row_groups_cover_separate_ground(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "BATCH_TILES", 64)
    layer = new_layer(tmp_path / "layer")
    for name, place in enumerate(np.random.default_rng(0).permutation(64)):
        add_part(layer, str(name), squares(16, place % 8 * 4 * SIDE, place // 8 * 4 * SIDE, 4))
    export(layer, tmp_path / "out.parquet")
    file = pq.ParquetFile(tmp_path / "out.parquet")
    groups = [shapely.from_wkb(file.read_row_group(n)["geometry"]) for n in range(16)]
    covered = sum(shapely.box(*shapely.total_bounds(group)).area for group in groups)
    assert covered < 2.5 * 1024 * SIDE**2
    query = "SELECT count(*) FROM read_parquet(?) WHERE bbox.xmax < 0.0041"
    assert duckdb.execute(query, [str(tmp_path / "out.parquet")]).fetchall() == [(128,)]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 2**22 - 1), st.integers(0, 2**21 - 1))
def test_the_curve_steps_to_a_neighbouring_cell(block_x, block_y):
    cells = np.argwhere(np.ones((16, 16))) + 16 * np.array([block_x, block_y])
    points = (cells + 0.5) / (2**26 - 1) * 360 - 180
    path = cells[np.argsort(order.hilbert_distance(points))]
    assert (np.abs(np.diff(path, axis=0)).sum(axis=1) == 1).all()


def test_a_spreadsheet_sees_no_formula(tmp_path):
    captions = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "a = b"]
    layer = new_layer(tmp_path / "layer")
    add_part(layer, "a", squares(7, west=-10), caption=captions, neighbour_caption=captions)
    export(layer, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["tile_id"])
    expected = [f"'{caption}" for caption in captions[:-1]] + ["a = b"]
    assert [row["caption"] for row in rows] == [r["neighbour_caption"] for r in rows] == expected
    assert float(rows[0]["longitude"]) == pytest.approx(-9.9995)


def test_a_geopackage_has_an_index_a_style_and_the_settings(layer, tmp_path):
    add_part(layer, "c", squares(1, west=12), scene_class=['<b> & "c"'])
    export(layer, tmp_path / "out.gpkg")
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        assert database.execute("SELECT count(*) FROM rtree_tiles_geometry").fetchone() == (50,)
        (style,) = database.execute("SELECT styleQML FROM layer_styles").fetchone()
    values = {category.get("value") for category in ElementTree.fromstring(style).iter("category")}
    assert values == {*CAPTIONS, '<b> & "c"', ""}
    metadata = pyogrio.read_info(tmp_path / "out.gpkg")["layer_metadata"]
    assert json.loads(metadata["RSIC_SETTINGS"])["decoder"] == "fusion"


@pytest.mark.parametrize("table", ["tiles", "my_notes"])
def test_a_geopackage_is_replaced_only_until_someone_works_in_it(layer, tmp_path, table):
    file = tmp_path / "out.gpkg"
    export(layer, file)
    export(layer, file)
    pyogrio.write_dataframe(read(file)[:1], file, table, append=table == "tiles")
    with pytest.raises(InputError, match="would be lost"):
        export(layer, file)


@pytest.mark.parametrize(
    ("name", "crs", "message"),
    [
        ("out.shp", None, "unknown file type"),
        ("layer/out.parquet", None, "inside a layer"),
        ("layer/exports/all.parquet", None, "inside a layer"),
        ("layer/x.gpkg", None, "inside a layer"),
        ("out.gpkg", "nonsense", "not a known CRS"),
        ("out.gpkg", "EPSG:4978", "Geocentric"),
        ("out.gpkg", "+proj=ortho +lon_0=-170", "not defined"),
    ],
)
def test_bad_requests_are_refused(layer, tmp_path, name, crs, message):
    with pytest.raises(InputError, match=message):
        export(layer, tmp_path / name, crs)
    assert not (tmp_path / name).exists()


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="GDAL's ogrinfo is not installed")
@pytest.mark.parametrize("name", ["out.gpkg", "out.geojson", "out.csv"])
def test_ogrinfo_has_no_complaint(layer, tmp_path, name):
    export(layer, tmp_path / name)
    result = subprocess.run(["ogrinfo", "-al", "-so", tmp_path / name], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"Feature Count: 49" in result.stdout
