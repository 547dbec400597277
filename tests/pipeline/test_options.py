"""Options that only some scenes need, and the file that `-o` names."""

import datetime
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin

import rsic_batch
from benchmarks.cheap_stage import CheapEngine, noise, write_cheap_model, write_scene
from rsic_batch.inference.folder import open_model, seal
from rsic_batch.inference.info import COARSE_SPAN
from rsic_batch.models.spec import Tag, TaggerSpec
from tests.pipeline.rig import TILE, assert_each_tile_once, engine_replaced, rows_of, scene


def test_each_advised_crs_is_accepted(caption, tmp_path):
    scene(tmp_path / "in/own.tif", 1, 1)
    arguments = tmp_path / "in", "-o", tmp_path / "layer"
    for count, zone in ((2, 32611), (3, 32612)):
        scene(tmp_path / f"in/{zone}.tif", 1, 1, crs=None)
        assert "--crs" in caption(*arguments).out
        assert caption(*arguments, "--crs", "EPSG:4326").status == 1
        for again in (["--crs", f"EPSG:{zone}"], ["--crs", f"epsg:{zone}"], []):
            assert caption(*arguments, *again).status == 0
        assert_each_tile_once(tmp_path / "layer", count)
    assert sorted(rows_of(tmp_path / "layer").bounds.minx.round()) == [-117, -111, 15]
    assert "--crs is not applied to 1 scene" in caption(*arguments, "--crs", "EPSG:32612").err
    assert caption(*arguments, "--crs", "EPSG:32613").status == 2


def test_advised_bands_are_accepted_and_reported(caption, tmp_path):
    scene(tmp_path / "in/rgb.tif", 1, 1)
    five = np.vstack([noise(TILE, TILE), noise(TILE, TILE, 1)[:2]])
    write_scene(tmp_path / "in/five.tif", five, east=600_000)
    arguments = tmp_path / "in", "-o", tmp_path / "layer"
    assert "--bands" in caption(*arguments).out
    planned = caption(*arguments, "--bands", "5,3,1", "--dry-run", "--json").json
    assert [row["bands"] for row in planned["scenes"]] == ["5,3,1", "1,2,3"]
    assert "5,3,1 (1 scene)" in caption(*arguments, "--bands", "5,3,1").out
    assert caption(*arguments, "--json").json["bands"] == {"5,3,1": 1, "1,2,3": 1}
    assert_each_tile_once(tmp_path / "layer", 2)
    captions = rows_of(tmp_path / "layer").set_index("bands").caption
    assert captions["5,3,1"] == "colour {} {} {}".format(*five[[4, 2, 0], 0, 0])


def test_a_layer_of_chosen_bands_takes_no_scene_without_them(caption, tmp_path):
    caption(scene(tmp_path / "a.tif", 1, 1), "-o", tmp_path / "layer", "--bands", "3,2,1")
    refused = caption(scene(tmp_path / "b.tif", 1, 1), "-o", tmp_path / "layer")
    assert (refused.status, "--bands 3,2,1, not unset" in refused.err) == (2, True)


def test_acquired_dates_only_the_scenes_that_have_no_date(caption, tmp_path):
    def dates(*more):
        result = caption(tmp_path / "in", "-o", tmp_path / "layer", *more)
        rows = rows_of(tmp_path / "layer").sort_values("scene")
        return [str(date)[:10] for date in rows.acquired], result.err

    scene(tmp_path / "in/a.tif", 1, 1)
    scene(tmp_path / "in/T48QUE_20200223T032739_TCI.tif", 1, 1)
    assert dates()[0] == ["2020-02-23", "NaT"]
    assert dates("--acquired", "2016-06-01")[0] == ["2020-02-23", "2016-06-01"]
    scene(tmp_path / "in/b.tif", 1, 1)
    found, notes = dates("--acquired", "2018-01-02T10:00+02:00")
    assert found == dates()[0] == ["2020-02-23", "2016-06-01", "2018-01-02"]
    assert "--acquired is not applied to 1 scene" in notes
    assert "--acquired is June" in dates("--acquired", "June")[1]


def test_python_takes_numbers_dates_and_frames(cheap_model, tmp_path):
    area = geopandas.GeoSeries([shapely.Point(500_001, 4_999_999).buffer(0.5)], crs=32611)
    arguments = scene(tmp_path / "a.tif", 2, 2, crs=None), tmp_path / "layer"
    options = {"model": cheap_model, "crs": 32611, "acquired": datetime.date(2020, 4, 15)}
    with engine_replaced(CheapEngine):
        [tile] = rsic_batch.caption(*arguments, aoi=area, **options).itertuples()
        assert len(rsic_batch.caption(*arguments, aoi=area.to_crs(3857), **options)) == 1
        with pytest.raises(rsic_batch.InputError, match="--aoi"):
            rsic_batch.caption(*arguments, aoi=area.buffer(3), **options)
    assert (round(tile.geometry.centroid.x), tile.acquired.year) == (-117, 2020)


def test_two_files_of_one_stem_have_a_layer_each(caption, tmp_path):
    for name, file in (("a", "out.csv"), ("b", "out.gpkg"), ("c", "out.gpkg"), ("d", "out.csv")):
        assert caption(scene(tmp_path / f"{name}.tif", 1, 1), "-o", tmp_path / file).status == 0
    for file, names in (("out.csv", "ad"), ("out.gpkg", "bc")):
        scenes = geopandas.read_file(tmp_path / file, layer=0).scene
        assert sorted(scenes) == [str(tmp_path / f"{name}.tif") for name in names]


@pytest.mark.parametrize("more", [[], ["--overwrite"]])
def test_the_area_of_interest_is_never_the_output(caption, tmp_path, more):
    area = tmp_path / "town.geojson"
    geopandas.GeoSeries([shapely.box(14, 45, 16, 46)], crs=4326).to_file(area)
    before = area.read_bytes()
    result = caption(scene(tmp_path / "a.tif", 1, 1), "--aoi", area, "-o", area, *more)
    assert (result.status, area.read_bytes()) == (2, before)


def test_a_models_tags_and_coarse_tiles_reach_the_layer(rsic, tmp_path):
    model = write_cheap_model(tmp_path / "model", TILE)
    tagger = TaggerSpec((Tag("pool", "pools?"),), (), ())
    changes = {"tagger": tagger, "coarse_width_m": 3 * COARSE_SPAN}
    seal(model, open_model(model).info.model_copy(update=changes))
    for metres in (2, 10):
        placed = from_origin(100_000 * metres, 5_000_000, metres, metres)
        write_scene(tmp_path / f"{metres}.tif", noise(COARSE_SPAN, COARSE_SPAN), transform=placed)
    options = "-o", tmp_path / "l", "--model", model, "--allow-coarse"
    assert rsic("caption", *tmp_path.glob("*.tif"), *options).status == 0
    layer = rsic_batch.open_layer(tmp_path / "l")
    assert (layer.manifest.model.tags, layer.manifest.model.lexicon) == (["pool"], [*tagger.tags])
    widths = {(Path(row.scene).stem, row.width) for row in layer.read().itertuples()}
    assert widths == {("2", TILE), ("10", COARSE_SPAN)}
