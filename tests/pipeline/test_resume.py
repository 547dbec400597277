import json
import os
import shutil
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rsic_batch
from benchmarks.cheap_stage import CheapEngine, write_cheap_model, write_scene
from rsic_batch.layer.parts import Part
from rsic_batch.pipeline import stages
from tests.pipeline.rig import TILE, assert_each_tile_once, engine_replaced, rows_of, scene, stamps


@pytest.fixture
def made(caption, tmp_path):
    """The arguments of a run that has made a layer of two units."""
    arguments = scene(tmp_path / "a.tif", 16, 32), "-o", tmp_path / "layer"
    assert caption(*arguments).status == 0
    return arguments


def test_finished_units_are_not_read_again_even_empty_ones(caption, made, tmp_path):
    empty = write_scene(tmp_path / "b.tif", np.zeros((3, 64, 64), np.uint8), nodata=0)
    caption(empty, *made)
    with mock.patch.object(Part, "verify") as verify, mock.patch("rasterio.open") as opened:
        assert caption(empty, *made, "--json", loader=None).json["newly_captioned"] == 0
    verify.assert_not_called()
    opened.assert_not_called()


def test_more_scenes_are_added_and_only_they_are_read(caption, made, tmp_path):
    other = scene(tmp_path / "other/a.tif", 2, 2, crs="EPSG:32611")
    with mock.patch.object(stages, "read_unit", wraps=stages.read_unit) as read:
        assert caption(other, *made[1:]).status == 0
    assert read.call_count == 1
    assert_each_tile_once(made[2], 516)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--gsd 1", "--gsd unset, not 1.0"),
        ("--overlap 0.5", "--overlap 0.0, not 0.5"),
        ("--bands 3,2,1", "--bands unset, not 3,2,1"),
        ("--decoder beam", "--decoder fusion, not beam"),
        ("--precision float32", "--precision auto, not float32"),
    ],
)
def test_a_changed_setting_is_refused(caption, made, option, words):
    before = stamps(made[2])
    result = caption(*made, *option.split())
    assert result.status == 2
    assert words in result.err
    assert stamps(made[2]) == before


def test_a_changed_model_is_refused(caption, made, tmp_path):
    result = caption(*made, "--model", write_cheap_model(tmp_path / "model", TILE, "newer"))
    assert result.status == 2
    assert "not newer" in result.err


def test_a_changed_scene_is_refused_until_its_parts_are_deleted(caption, made):
    scene(made[0], 3, 3, seed=1)
    result = caption(*made)
    assert result.status == 2
    assert "a.tif has changed" in result.err
    for part in made[2].glob(result.err.split("delete ")[1].split()[0]):
        part.unlink()
    assert caption(*made).status == 0
    assert_each_tile_once(made[2], 9)


def test_overwrite_starts_afresh_but_spares_the_users_files(caption, made):
    layer = made[2]
    (layer / "_notes.txt").write_text("mine")
    (layer / "_index").mkdir()
    assert caption(made[0].with_name("absent.tif"), *made[1:], "--overwrite").status == 2
    assert_each_tile_once(layer, 512)

    assert caption(*made, "--gsd", 1, "--overwrite").status == 0
    assert_each_tile_once(layer, 128)
    assert (layer / "_notes.txt").read_text() == "mine"
    assert not (layer / "_index").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "_manifest.json", "part-a-00000.parquet"])
def test_a_folder_that_is_no_layer_is_never_touched(caption, rsic, tmp_path, name):
    folder = tmp_path / "documents"
    folder.mkdir()
    (folder / name).write_text("{}")
    assert caption(scene(tmp_path / "a.tif", 1, 1), "-o", folder, "--overwrite").status == 2
    assert rsic("status", folder).status == 2
    assert {file.name: file.read_text() for file in folder.iterdir()} == {name: "{}"}


def test_no_layer_is_begun_inside_another(caption, made):
    refused = caption(made[0], "-o", made[2] / "more/layer")
    assert (refused.status, "inside a layer" in refused.err) == (2, True)
    assert not (made[2] / "more").exists()


def test_a_newer_format_is_refused(caption, made):
    manifest = made[2] / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade" in caption(*made).err


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[200] ^= 0xFF
    file.write_bytes(content)


def vectors(part):
    return part.parent / "_embeddings" / f"{part.stem}.npy"


HARMS = {
    "lost": (lambda part: part.unlink(), "missing_parts"),
    "both lost": (lambda part: (part.unlink(), vectors(part).unlink()), "missing_parts"),
    "cut short": (lambda part: os.truncate(part, 500), "damaged_parts"),
    "emptied": (lambda part: os.truncate(part, 0), "damaged_parts"),
    "a flipped byte": (flip_a_byte, "damaged_parts"),
    "vectors lost": (lambda part: vectors(part).unlink(), "damaged_parts"),
    "vectors flipped": (lambda part: flip_a_byte(vectors(part)), "damaged_parts"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_status_finds_harm_and_the_next_run_mends_it(caption, rsic, made, harm):
    layer, (hurt, listed) = made[2], HARMS[harm]
    rows = rows_of(layer)
    part, other = sorted(layer.glob("part-*"))
    before = stamps(layer)
    hurt(part)
    found = rsic("status", layer, "--json")

    assert found.status == 1
    assert found.json[listed] == [part.stem]
    assert (found.json["captioned"], found.json["pending"]) == (256, 256)
    assert part.stem in rsic("status", layer).out
    assert caption(*made).status == 0
    assert rows_of(layer).equals(rows)
    assert stamps(layer)[other.name] == before[other.name]
    assert rsic("status", layer).status == 0


@pytest.mark.parametrize("name", ["part-copy-00000", "{} (1)", "Copy of {}"])
def test_a_part_from_elsewhere_is_reported_and_not_read(rsic, made, name):
    part = next(made[2].glob("part-*"))
    stray = shutil.copy(part, part.with_stem(name.format(part.stem)))
    assert rsic("status", made[2], "--json").json["unexpected_parts"] == [stray.stem]
    assert len(rsic_batch.open_layer(made[2]).read()) == 512


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.sets(st.integers(0, 7)))
def test_whichever_files_are_lost_a_run_restores_the_layer(cheap_model, tmp_path_factory, lost):
    folder = tmp_path_factory.mktemp("lost")
    scenes, layer = [scene(folder / f"{n}.tif", 1, n, seed=n) for n in (1, 2, 3)], folder / "layer"
    with engine_replaced(CheapEngine):
        rows = rsic_batch.caption(scenes, layer, model=cheap_model)
        files = [*layer.glob("part-*"), *layer.glob("*/*.npy"), *layer.glob("_l*")]
        for number in lost:
            sorted(files)[number].unlink()
        found = rsic_batch.status(layer)
        assert found.captioned + found.pending == found.planned == 6
        assert rsic_batch.caption(scenes, layer, model=cheap_model).equals(rows)
    assert_each_tile_once(layer, 6)
