"""The model in the package, as users get it."""

import geopandas
import numpy as np
import pytest

import rsic_batch
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import STARTER, open_model


def test_it_is_small_and_holds_no_datasets_text():
    assert sum(file.stat().st_size for file in STARTER.iterdir()) <= 40e6
    assert set(open_model().gallery().authors) == {"model"}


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


def test_cloud_is_unfamiliar_and_towns_are_not(real_data, tmp_path):
    scenes = [real_data / "scenes" / "riocogeo_2000px.tif", real_data / "naip" / "claremont*.tif"]
    tiles = rsic_batch.caption(scenes, tmp_path / "layer", decoder="retrieval")
    is_cloud = tiles.scene.str.contains("riocogeo")
    assert tiles[is_cloud].unfamiliar.mean() > 0.9
    assert tiles[~is_cloud].unfamiliar.mean() <= 0.1


def test_the_demo_leaves_other_files_alone(tmp_path):
    (tmp_path / "captions.png").write_text("mine")
    with pytest.raises(rsic_batch.InputError, match="of its own"):
        rsic_batch.demo(tmp_path)
