import json
import subprocess
import sys
from pathlib import Path

import duckdb
import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import rsic_batch
from benchmarks.cheap_stage import CheapEngine, noise, write_scene
from rsic_batch.layer.reader import open_layer
from rsic_batch.pipeline.plan import Work
from rsic_batch.pipeline.stages import batches
from rsic_batch.scenes import Unit
from tests.pipeline.rig import (
    TILE,
    assert_each_tile_once,
    background,
    engine_replaced,
    finish,
    rows_of,
    scene,
)

COLUMNS = """tile_id scene acquired col_off row_off width height bands gsd_m valid_fraction caption
confidence scene_class tags tag_probabilities neighbour_id neighbour_caption similarity unfamiliar
geometry bbox"""


def assert_valid_geoparquet(layer):
    validator = Path(sys.executable).with_name("geoparquet-validator")
    checked = subprocess.run([validator, "check", layer], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_each_row_and_embedding_belongs_to_its_own_pixels(caption, tmp_path):
    pictures = {
        str(tmp_path / f"in/{name}.tif"): noise(rows * TILE, 20 * TILE, seed)
        for seed, (name, rows) in enumerate({"a": 1, "b": 2, "c": 20}.items())
    }
    for file, pixels in pictures.items():
        write_scene(Path(file), pixels)
    result = caption(tmp_path / "in", "-o", tmp_path / "layer")

    assert result.status == 0
    assert "Captioned 460 tiles" in result.out
    assert "colour" in result.out
    assert_each_tile_once(tmp_path / "layer", 460)
    for part in open_layer(tmp_path / "layer").parts:
        for row, embedding in zip(part.read().to_pylist(), part.embeddings(), strict=True):
            first = pictures[row["scene"]][:, row["row_off"], row["col_off"]]
            assert row["caption"] == "colour {} {} {}".format(*first)
            assert np.array_equal(embedding[:3] > 0, first > 127)


def test_a_layer_opens_as_it_is_in_other_tools(caption, tmp_path):
    layer = tmp_path / "layer"
    (tmp_path / "bad.tif").write_text("no raster")
    caption(scene(tmp_path / "a.tif", 2, 3), tmp_path / "bad.tif", "-o", layer)

    assert_valid_geoparquet(layer)
    assert pq.read_table(layer).column_names == COLUMNS.split()
    assert duckdb.execute("select count(*) from read_parquet(?)", [str(layer)]).fetchall() == [(6,)]
    ground = geopandas.read_parquet(layer).to_crs("EPSG:32633")
    assert ground.total_bounds == pytest.approx([500_000, 4_999_984, 500_024, 5_000_000], abs=0.01)
    assert all(file.name.startswith(("_", "part-")) for file in layer.iterdir())


def test_a_scene_with_no_data_gives_an_empty_layer_and_says_why(caption, tmp_path):
    empty = write_scene(tmp_path / "a.tif", np.zeros((3, 64, 64), np.uint8), nodata=0)
    result = caption(empty, "-o", tmp_path / "layer")

    assert result.status == 0
    assert "no valid pixel" in result.out
    assert geopandas.read_parquet(tmp_path / "layer").empty
    assert_valid_geoparquet(tmp_path / "layer")
    assert rsic_batch.status(tmp_path / "layer").skipped == 16


def test_small_scenes_share_a_call_to_the_engine(caption, tmp_path):
    sizes = []

    def loader(*arguments):
        engine = CheapEngine(*arguments)
        return lambda tiles, *more: sizes.append(len(tiles)) or engine(tiles, *more)

    for number in range(30):
        scene(tmp_path / f"in/{number}.tif", 4, 5, seed=number)
    caption(tmp_path / "in", "-o", tmp_path / "layer", loader=loader)
    assert sizes == [400, 200]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 256)), st.integers(1, 800))
def test_batches_keep_every_unit_and_are_full_but_no_fuller(sizes, tiles):
    work = [Work(None, Unit(n, range(1), range(size), size)) for n, size in enumerate(sizes)]
    made = [[item.work for item in batch] for batch in batches(work, tiles)]
    assert [each for batch in made for each in batch] == work
    assert all(sum(w.unit.planned for w in batch) >= tiles for batch in made[:-1])
    assert all(sum(w.unit.planned for w in batch[:-1]) < tiles for batch in made)


def test_shards_in_process_give_the_rows_of_a_flat_search(caption, tmp_path):
    source = scene(tmp_path / "a.tif", 8, 8)
    caption(source, "-o", tmp_path / "flat")
    caption(source, "-o", tmp_path / "split", "--shards", 5)
    assert rows_of(tmp_path / "flat").equals(rows_of(tmp_path / "split"))


def test_coarse_scenes_are_refused_or_marked(caption, tmp_path):
    arguments = scene(tmp_path / "a.tif", 40, 40), "-o", tmp_path / "layer", "--gsd", 20
    refused = caption(*arguments)
    assert refused.status == 2
    assert "--allow-coarse" in refused.err
    assert caption(*arguments, "--allow-coarse").status == 0
    assert rows_of(tmp_path / "layer").unfamiliar.tolist() == [True]


def test_an_area_of_interest_is_applied_and_remembered(caption, tmp_path):
    area = tmp_path / "area.gpkg"
    box = shapely.box(500_001, 4_999_993, 500_015, 4_999_999)
    geopandas.GeoSeries([box], crs="EPSG:32633").to_file(area)
    arguments = scene(tmp_path / "a.tif", 4, 4), "-o", tmp_path / "layer"
    assert caption(*arguments, "--aoi", area, "--json").json["captioned"] == 2
    assert "--aoi" in caption(*arguments).err


def test_a_file_name_keeps_the_layer_beside_it(caption, tmp_path):
    result = caption(scene(tmp_path / "a.tif", 2, 2), "-o", tmp_path / "town.gpkg", "--json")
    assert result.json["exported"] == str(tmp_path / "town.gpkg")
    assert len(geopandas.read_file(tmp_path / "town.gpkg")) == 4
    assert_each_tile_once(tmp_path / "town.layer", 4)


def test_a_dry_run_reports_and_neither_writes_nor_loads(caption, tmp_path):
    scene(tmp_path / "in/a.tif", 10, 20)
    scene(tmp_path / "in/b.tif", 1, 1, crs=None)
    arguments = tmp_path / "in", "-o", tmp_path / "layer", "--dry-run"
    result = caption(*arguments, "--json", loader=None)

    assert result.status == 1
    assert result.json["planned"] == 200
    assert result.json["area_km2"] == pytest.approx(80 * 160 / 1e6, rel=0.01)
    assert "--crs" in result.json["problems"][0]["cause"]
    assert "b.tif" in caption(*arguments, loader=None).out
    assert not (tmp_path / "layer").exists()


def test_the_python_verb_returns_rows_and_hides_no_failure(cheap_model, tmp_path):
    good, bad = scene(tmp_path / "a.tif", 2, 2), scene(tmp_path / "b.tif", 1, 1, crs=None)
    options = {"output": tmp_path / "layer", "model": cheap_model}
    with engine_replaced(CheapEngine):
        assert rsic_batch.caption([good, bad], dry_run=True, **options).tiles.tolist() == [4, 0]
        assert rsic_batch.caption(good, **options).equals(geopandas.read_parquet(options["output"]))
        with pytest.raises(rsic_batch.RsicError, match=r"b\.tif"):
            rsic_batch.caption([good, bad], **options)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.tif", "absent.tif does not exist"),
        ("text.tif", "text.tif cannot be opened as a raster"),
        ("unplaced.tif", "--crs"),
        ("good.tif --model broken", "is damaged"),
        ("good.tif --overlap 0.99", "--overlap"),
        ("good.tif --shards 0", "--shards"),
        ("good.tif -o good.tif", "not a caption layer"),
        ("good.tif -o good.tif/layer", "good.tif/layer"),
        ("good.tif -o layer.shp", ".gpkg"),
        ("good.tif -o s3://key:secret@bucket/layer", "no credentials"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(
    caption, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    Path("text.tif").write_text("words")
    scene(Path("unplaced.tif"), 1, 1, crs=None)
    scene(Path("good.tif"), 1, 1)
    Path("broken").mkdir()
    Path("broken/model.json").write_text(json.dumps({"name": "broken"}))
    before = set(tmp_path.rglob("*"))
    result = caption("-o", "layer", *arguments.split())

    assert (result.status, result.out, result.err.strip().count("\n")) == (2, "", 0)
    assert words in result.err
    assert "secret" not in result.err
    assert set(tmp_path.rglob("*")) == before


def test_a_laptop_run_loads_neither_ray_nor_geopandas(cheap_model, tmp_path):
    arguments = scene(tmp_path / "a.tif", 1, 1), "-o", tmp_path / "layer", "--model", cheap_model
    with background("caption", *arguments, env={"PYTHONPROFILEIMPORTTIME": 1}) as process:
        result = finish(process)
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.status == 0
    assert "rasterio" in imported
    assert not imported & {"ray", "torch", "geopandas"}
