"""A notebook's GeoDataFrames, as `export` takes them."""

import csv

import geopandas
import pandas
import pytest
import shapely

from rsic_batch import InputError, export
from tests.layer.export.files import FORMATS, read
from tests.layer.search.layers import squares


@pytest.mark.parametrize("suffix", FORMATS)
class TestEveryFormat:
    def test_chosen_rows_keep_their_order_and_the_users_columns(self, layer, tmp_path, suffix):
        rows = geopandas.read_parquet(layer).sample(20, random_state=0).set_index("tile_id")
        rows = rows.assign(checked="yes", scene_class=rows.scene_class.astype("category"))
        assert export(rows.to_crs(32632).rename_geometry("shape"), tmp_path / f"a{suffix}") == 20
        found = read(tmp_path / f"a{suffix}")
        assert found.tile_id.tolist() == rows.index.tolist()
        assert found.scene_class.tolist() == rows.scene_class.tolist()
        assert set(found.checked) == {"yes"}
        expected = rows.to_crs(4326 if suffix == ".geojson" else 32632)
        assert found.total_bounds == pytest.approx(expected.total_bounds, rel=1e-9)

    @pytest.mark.parametrize("shape", [shapely.Point(1, 2), shapely.box(0, 0, 1, 1), None])
    def test_any_columns_and_shapes(self, tmp_path, suffix, shape):
        columns = {"fid": [1.5, 1.5], "bbox": ["a", "b"], "mixed": [[1], 2], "none": [None, None]}
        frame = geopandas.GeoDataFrame(columns, geometry=[shape, None], crs=4326)
        export(frame.assign(other=frame.geometry), tmp_path / f"a{suffix}", "EPSG:3857")
        found = read(tmp_path / f"a{suffix}")
        assert [float(fid) for fid in found.fid] == [1.5, 1.5]
        assert (found.bbox.tolist(), str(found.mixed[0])) == (["a", "b"], "[1]")
        assert found.geometry.isna().tolist() == [shape is None, True]

    def test_no_rows(self, layer, tmp_path, suffix):
        assert export(geopandas.read_parquet(layer)[:0], tmp_path / f"a{suffix}") == 0
        assert read(tmp_path / f"a{suffix}").empty


def test_corrections_made_in_a_notebook_are_not_replaced_by_the_layer(layer, tmp_path):
    file = tmp_path / "a.gpkg"
    export(layer, file)
    for caption in ("a pool", "a lido"):
        export(read(file).assign(caption=caption), file)
    with pytest.raises(InputError, match="would be lost"):
        export(layer, file)
    assert set(read(file).caption) == {"a lido"}


def test_a_spreadsheet_sees_no_formula_in_a_users_column(tmp_path):
    columns = {"=name": ["=1"], "kind": pandas.Categorical(["@a"]), "longitude": ["mine"]}
    export(geopandas.GeoDataFrame(columns, geometry=squares(1), crs=4326), tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (row["'=name"], row["kind"], row["longitude"]) == ("'=1", "'@a", "mine")


@pytest.mark.parametrize("kind", [list, lambda shapes: geopandas.GeoSeries(shapes, crs=4326)])
def test_bare_shapes_are_written(tmp_path, kind):
    assert export(kind(squares(2)), tmp_path / "a.gpkg") == 2
    assert geopandas.read_file(tmp_path / "a.gpkg").geom_equals(squares(2)[1]).tolist() == [0, 1]
    assert export(squares(1)[0], tmp_path / "b.gpkg") == 1


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pandas.DataFrame({"a": [1]}), "no geometry"),
        (geopandas.GeoDataFrame(geometry=squares(1)), "no CRS"),
        (geopandas.GeoDataFrame({"a": [1], "A": [2]}, geometry=squares(1), crs=4326), "named a"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, frame, message):
    with pytest.raises(InputError, match=message):
        export(frame, tmp_path / "a.gpkg")
