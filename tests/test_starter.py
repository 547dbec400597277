"""The model in the package, as users get it."""

import geopandas
import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

import rsic_batch
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import STARTER, open_model
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.training.recipe import load_recipe


def test_it_is_small_and_is_what_its_recipe_describes():
    assert sum(file.stat().st_size for file in STARTER.iterdir()) <= 40e6
    info, recipe = open_model().info, load_recipe("starter")
    assert (info.encoder, info.captioner) == (recipe.encoder.model, recipe.captioner.model)
    assert info.max_gsd_m == recipe.max_gsd_m
    for setting in ("detail", "lag", "margin"):
        assert getattr(info.selection, setting) == getattr(recipe.selection, setting)
    assert len(TextMap.from_bytes(open_model().text_map()).examples) == recipe.text.texts


def test_the_demo_says_what_was_drawn(demo):
    tiles = geopandas.read_parquet(demo / "layer")
    wanted = {
        0: "beach|waves|sea",
        224: "residential|houses",
        448: "forest",
        672: "farm|crop|field",
    }
    for column, words in wanted.items():
        assert tiles[tiles.col_off == column].caption.str.contains(words).tolist() == [True] * 2
    assert (demo / "captions.png").read_bytes().startswith(b"\x89PNG")


def test_noise_is_unfamiliar():
    noise = np.random.default_rng(0).integers(256, size=(3, 224, 224, 3), dtype=np.uint8)
    assert CaptionEngine(open_model(), "retrieval")(noise).unfamiliar.all()


@pytest.fixture(scope="module")
def real_layer(real_data, tmp_path_factory):
    names = "scenes/riocogeo_2000px.tif", "scenes/rasterio_cogeo.tif", "sentinel2/thailand"
    layer = tmp_path_factory.mktemp("real") / "layer"
    return rsic_batch.caption([real_data / name for name in names], layer, decoder="retrieval")


def test_cloud_is_named(real_layer):
    tiles = real_layer[real_layer.scene.str.contains("riocogeo")]
    assert tiles.tags.str.contains("cloud").mean() > 0.5
    assert tiles.unfamiliar.mean() < 0.5


def test_the_white_tiles_of_a_winter_scene_are_snow(real_layer):
    tiles = real_layer[real_layer.scene.str.contains("rasterio_cogeo")]
    with rasterio.open(tiles.scene.iloc[0]) as scene:
        windows = map(Window, tiles.col_off, tiles.row_off, tiles.width, tiles.height)
        white = [(scene.read((1, 2, 3), window=w).min(0) > 180).mean() > 0.5 for w in windows]
    assert sum(white) >= 3
    assert tiles[white].tags.str.contains("snow").mean() > 0.75


def test_sentinel_2_has_large_tiles_and_no_small_things(real_layer):
    tiles = real_layer[real_layer.scene.str.contains("thailand")]
    assert tiles.width.max() == 128
    assert tiles.scene_class.mode()[0] == "cropland"
    assert not tiles.caption.str.contains(r"\bcars?\b|pool|solar|court").any()
    assert not tiles.unfamiliar.any()


def test_a_lone_band_is_unfamiliar(real_data, tmp_path):
    scene = real_data / "sentinel2" / "brazil_12_bands.tif"
    tiles = rsic_batch.caption(scene, tmp_path / "layer", bands="8", decoder="retrieval")
    assert tiles.unfamiliar.tolist() == [True] * 4


def test_the_demo_leaves_other_files_alone(tmp_path):
    (tmp_path / "captions.png").write_text("mine")
    with pytest.raises(rsic_batch.InputError, match="of its own"):
        rsic_batch.demo(tmp_path)
