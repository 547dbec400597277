"""From a corrected export to a taught model, as a user goes."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
from PIL import Image

import rsic_batch
from benchmarks.cheap_stage import write_scene
from rsic_batch.datasets.corrections import ChangedRows
from rsic_batch.datasets.read import read_dataset
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.reader import open_layer
from rsic_batch.training.gallery_add import teach
from tests.layer.search.layers import rsic
from tests.tiny import GROUNDS, SIZE, paint, train_here, write_dataset

RED = (200, 40, 40)
COLOURS = [RED, *(colour for colour, _ in GROUNDS.values())]
ACROSS = 12
SAID = ["caption", "scene_class", "tags"]


def caption(project, name, model):
    """The layer's rows, by the row and column of each tile."""
    rsic_batch.caption(project / "scene.tif", project / name, model=model, decoder="retrieval")
    return by_place(open_layer(project / name).read())


def by_place(tiles):
    return tiles.set_index([tiles.row_off // SIZE, tiles.col_off // SIZE]).sort_index()


def save(tiles, file):
    """As a GIS does, which keeps what the export noted."""
    rsic_batch.export(tiles.reset_index(drop=True), file, overwrite=True)
    return file


@pytest.fixture(scope="module")
def project(tmp_path_factory, tagged_model):
    """A row of tiles for each colour. The last row and column are short."""
    folder, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    pixels = np.vstack([np.hstack([paint(c, rng) for _ in range(ACROSS)]) for c in COLOURS])
    pixels[-SIZE:, -SIZE : -SIZE + 12] = 255  # So that mirroring and stretching differ.
    write_scene(folder / "scene.tif", pixels[:-30, :-30].transpose(2, 0, 1))
    caption(folder, "layer", tagged_model)
    return folder


@pytest.fixture
def tiles(project):
    return by_place(open_layer(project / "layer").read())


@pytest.fixture(scope="module")
def taught(project, tagged_model):
    """The rows as the user left them, the report, and the rows that the new model gives."""
    edited = by_place(open_layer(project / "layer").read())
    edited.loc[(0, slice(0, 5)), SAID] = "Tiled roofs beside blue water.", "roofs", "roofs"
    edited.loc[(1, 0), "tags"] = "forest;nest"
    edited.loc[(2, 0), SAID] = "a flood", "Sand", None
    edited.loc[(4, ACROSS - 1), "caption"] = "a white line"
    report = teach(save(edited, project / "all.gpkg"), project / "taught", tagged_model)
    return edited, report, caption(project, "taught-layer", report.model)


def test_each_corrected_tile_gets_exactly_its_correction(taught, tiles):
    _, report, after = taught
    assert (report.corrected, report.rows) == (9, len(tiles))
    assert after.loc[(0, 5), SAID].tolist() == ["tiled roofs beside blue water", "roofs", "roofs"]
    assert after.loc[(1, 0), SAID].tolist() == [tiles.caption[1, 0], "forest", "forest;nest"]
    assert after.loc[(2, 0), SAID].fillna("").tolist() == ["a flood", "sand", ""]
    assert after.index[after.caption == "a white line"].tolist() == [(4, ACROSS - 1)]


def test_only_a_caption_that_the_user_wrote_gains_confidence(taught, tiles):
    edited, _, after = taught
    rewritten = edited.caption != tiles.caption
    assert (after.confidence[rewritten] == 1).all()
    assert (after.confidence <= tiles.confidence + 1e-6)[~rewritten].all()


def test_a_class_spreads_to_its_like_and_names_nothing_unseen(taught, tiles):
    *_, after = taught
    spread = after.loc[0].iloc[6:].query("scene_class == 'roofs'")
    assert len(spread) >= 3
    assert set(spread.caption) == {"tiled roofs"}
    others = after.index.difference([(1, 0), (2, 0), (4, ACROSS - 1)]).drop(0)
    assert after.loc[others, SAID].equals(tiles.loc[others, SAID])


def test_the_report_foretells_the_new_layer(taught, tiles):
    edited, report, after = taught
    before, edited, after = (each[SAID].fillna("") for each in (tiles, edited, after))
    changed = (after != before).any(axis=1) & (edited == before).all(axis=1)
    assert (report.effect.changed, report.effect.others) == (changed.sum(), len(tiles) - 9)
    assert Image.open(report.picture).width > 3 * 224
    assert 'Give the class "roofs": from 6 tiles' in open_model(report.model).card()


def test_a_second_round_keeps_the_first_and_a_removed_tag_stays_off(project, taught, capsys):
    _, first, rows = taught
    edited, wrong = rows.copy(), rows.loc[[0]].iloc[6:].query("scene_class == 'roofs'").index[0]
    edited.loc[wrong, SAID] = "red sand", "sand", "sand"
    file = save(edited, project / "again.geojson")
    assert rsic("gallery", "add", file, "--model", first.model, "-o", project / "again") == 0
    assert "Corrected 1 tile of the file's 60." in capsys.readouterr().out
    after = caption(project, "again-layer", project / "again")
    assert after.loc[wrong, SAID].tolist() == ["red sand", "sand", "sand"]
    assert after.loc[(1, 0), "tags"] == "forest;nest"
    assert (after.loc[0].scene_class.iloc[:6] == "roofs").all()


def test_fine_tuning_keeps_what_was_taught(project, taught, tmp_path):
    more = write_dataset(tmp_path / "more", {"snow": ((245, 245, 250), ["pale sand"])})
    once = {"extends": "finetune", "captioner": {"schedule": {"epochs": 1}}}
    tuned = open_model(train_here(more, tmp_path / "m", once, taught[1].model))
    assert all(lesson in tuned.info.lessons for lesson in taught[1].learnt)
    assert tuned.info.corrections == 9


def chosen(file, model, layer=None):
    examples = read_dataset(file, False, ChangedRows(open_model(model).fingerprint, layer))
    return [(each.cut.window[1] // SIZE, each.cut.window[0] // SIZE) for each in examples]


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.parquet"])
def test_changed_and_checked_rows_are_taken_wherever_the_file_is(
    tiles, tagged_model, tmp_path, name
):
    tiles["caption"] = tiles.caption.str.capitalize() + ". "
    tiles["tags"] = tiles.tags.str.upper().str.replace(";", ", ")
    with pytest.raises(InputError, match="No row of"):
        chosen(save(tiles, tmp_path / name), tagged_model)
    tiles.loc[(1, 2), "scene_class"] = "park"
    tiles.loc[(3, 4), "Checked"] = "Yes"
    assert chosen(save(tiles, tmp_path / name), tagged_model) == [(1, 2), (3, 4)]
    assert chosen(save(tiles.drop(columns="tags"), tmp_path / name), tagged_model)[0] == (1, 2)


def test_a_file_that_lost_its_notes_is_compared_with_the_layer_beside_it(
    project, taught, tagged_model
):
    tiles = gpd.read_parquet(project / "layer")
    tiles.loc[tiles.col_off + tiles.row_off == 0, "caption"] = "a roof"
    tiles.to_file(project / "bare.gpkg")
    assert chosen(project / "bare.gpkg", tagged_model) == [(0, 0)]


def test_with_no_layer_to_compare_nothing_is_guessed(
    project, taught, tiles, tagged_model, tmp_path
):
    tiles.loc[(1, 2), "caption"] = "a park"
    tiles.attrs["RSIC_LAYER"] = str(project / "taught-layer")  # As if it was captioned anew.
    file = save(tiles, tmp_path / "a.geojson")
    with pytest.raises(InputError, match="cannot be told"):
        chosen(file, tagged_model)
    with pytest.raises(InputError, match="is no export of"):
        chosen(file, tagged_model, project / "taught-layer")
    moved = shutil.copytree(project / "layer", tmp_path / "elsewhere" / "layer")
    assert chosen(file, tagged_model, moved) == [(1, 2)]

    content = json.loads(file.read_text())
    content["features"][3]["properties"]["checked"] = True
    file.write_text(json.dumps(content))
    assert chosen(file, tagged_model) == [(0, 3)]
