"""A layer that the last release wrote stays whole."""

import io
import shutil
from pathlib import Path

import duckdb
import geopandas
import pytest
import rasterio
from PIL import Image

import rsic_batch
from rsic_batch.datasets.example import load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.layer.reader import open_layer
from rsic_batch.viewer.app import create_app
from tests.tiny import GROUNDS

RELEASED = Path(__file__).parent
STORED = geopandas.read_parquet(RELEASED / "layer").set_index("tile_id").sort_index()


@pytest.fixture
def layer(tmp_path, monkeypatch):
    """A copy beside its scenes, as after a move to another machine."""
    monkeypatch.setenv("RSIC_LANGUAGE_MODEL", str(RELEASED / "language"))
    for name in ("layer", "scenes"):
        shutil.copytree(RELEASED / name, tmp_path / name, copy_function=shutil.copyfile)
    return tmp_path / "layer"


def test_it_opens(layer):
    rows = open_layer(layer).read().set_index("tile_id").sort_index()
    assert rows[STORED.columns].equals(STORED)
    assert rows.tags.isna().all()
    found = rsic_batch.status(layer)
    assert (found.planned, found.captioned, found.has_faults) == (8, 8, False)


def test_it_is_searched(layer):
    water = STORED.index[STORED.scene_class == "water"]
    assert sorted(rsic_batch.search(layer, classes="water").tile_id) == list(water)
    assert water[1] in rsic_batch.search(layer, like=water[0], k=2).tile_id.tolist()


@pytest.mark.parametrize("name", ["all.gpkg", "all.geojson", "all.csv", "all.parquet"])
def test_it_is_exported(layer, name):
    file = layer.with_name(name)
    rsic_batch.export(layer, file)
    rows = geopandas.read_parquet(file) if name.endswith("parquet") else geopandas.read_file(file)
    assert dict(zip(rows.tile_id, rows.caption, strict=True)) == STORED.caption.to_dict()


def test_it_is_viewed_with_its_imagery(layer):
    client = create_app(open_layer(layer)).test_client()
    assert client.get("/api/layer").json["tiles"] == 8
    for tile_id in STORED.index[STORED.scene_class == "water"]:
        picture = Image.open(
            io.BytesIO(client.get("/thumbnail", query_string={"tile": tile_id}).data)
        )
        assert picture.resize((1, 1)).getpixel((0, 0)) == pytest.approx(GROUNDS["water"][0], abs=25)


def test_it_teaches(layer):
    examples = read_dataset(layer, hold_out=False)
    assert len(examples) == 8
    for example in (each for each in examples if each.scene_class == "water"):
        assert load_image(example, 1)[0, 0].tolist() == pytest.approx(GROUNDS["water"][0], abs=25)


def resume(layer):
    scenes, model = layer.with_name("scenes"), RELEASED / "model"
    return rsic_batch.caption(scenes, layer, model=model, precision="float32")


@pytest.mark.parametrize("lost", [None, "part-b24aa25dab7191-00000", "part-d7fef7d084cdcf-00000"])
def test_it_resumes_with_its_own_grid_and_ids(layer, lost):
    if lost:
        (layer / f"{lost}.parquet").unlink()
    resume(layer)
    rows = geopandas.read_parquet(layer).set_index("tile_id").sort_index()
    same = ["acquired", "col_off", "row_off", "width", "height", "caption", "geometry"]
    assert rows[same].equals(STORED[same])
    assert set(rows.scene) == {str(file) for file in layer.with_name("scenes").iterdir()}
    query = "select count(*), count(tags), count(bands) from read_parquet(?)"
    assert duckdb.execute(query, [f"{layer}/*.parquet"]).fetchall() == [(8, 0, 8)]
    assert not rsic_batch.status(layer).has_faults


def test_a_scene_added_to_it_has_the_same_columns(layer):
    added = shutil.move(layer.with_name("scenes") / "wood.tif", layer.parent / "east.tif")
    with rasterio.open(added, "r+") as file:
        file.transform @= rasterio.Affine.translation(1000, 0)
    rsic_batch.caption(added, layer, model=RELEASED / "model", precision="float32")
    assert len(geopandas.read_parquet(layer)) == 10
    assert (
        len(duckdb.execute("select tags from read_parquet(?)", [f"{layer}/*.parquet"]).df()) == 10
    )


def test_other_pixels_in_a_scenes_place_are_not_taken_for_it(layer):
    with rasterio.open(layer.with_name("scenes") / "wood.tif", "r+") as file:
        file.write(file.read()[:, :, ::-1])
    with pytest.raises(rsic_batch.InputError, match=r"wood\.tif has changed"):
        resume(layer)
    assert rsic_batch.remove(layer, layer.with_name("scenes") / "wood.tif").tiles == 2
    assert len(resume(layer)) == 8
