"""Search in a layer whose model has a text map."""

import numpy as np
import pytest

from rsic_batch import InputError, SearchIndex, open_layer, search
from rsic_batch.layer.manifest import Manifest, ModelRecord
from rsic_batch.layer.search import index, segments, similarity
from rsic_batch.layer.text_map import TEXT_MAP, checksum
from rsic_batch.layer.writer import Revision, write_layer
from rsic_batch.models.spec import Tag
from rsic_batch.retrieval.sentences import sentence_encoder
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.storage import locate
from tests.layer.search.layers import add_part, new_layer, squares

LEXICON = [Tag("buildings", "buildings?|church(es)?"), Tag("forest", "forest")]
# The axis that each phrase lies on. Tile n lies near axis n % 7, and none near 15.
AXES = {"lighthouses": 0, "church": 1, "kites": 2, "giraffe": 15}


@pytest.fixture(scope="module")
def text_map():
    targets = 0.4 * np.eye(16)[list(AXES.values())]  # As near as real phrases come to tiles.
    return TextMap.fit(sentence_encoder()(AXES), targets).to_bytes()


def fill(folder, text_map, lexicon=LEXICON, parts="a", count=70):
    """No caption tells the tiles apart, and those near axes 1 and 2 are tagged as buildings."""
    new_layer(folder, (), lexicon, text_map)
    tags = ["buildings" if n % 7 in (1, 2) else "forest" for n in range(count)]
    tagged = {"tags": tags, "tag_probabilities": ["0.900"] * count} if lexicon else {}
    for name in parts:
        blank = {"caption": ["ground"] * count, "scene_class": [None] * count}
        add_part(folder, name, squares(count), **blank, **tagged)
    return folder


def axes(hits):
    return [int(id[2:]) % 7 for id in hits.tile_id]


@pytest.mark.filterwarnings("ignore:.*nearest in meaning")
@pytest.mark.parametrize("lexicon", [LEXICON, ()])
def test_pixels_find_what_no_caption_says_and_nothing_that_is_absent(tmp_path, text_map, lexicon):
    layer = fill(tmp_path, text_map, lexicon)
    assert axes(search(layer, "lighthouses")) == [0] * 10
    assert sorted(axes(search(layer, "lighthouses or kites", k=20))) == [0] * 10 + [2] * 10
    hits = search(layer, "lighthouses", k=None)
    assert len(hits) < 15 and hits.uncertain.all()  # The model has no such word.
    with pytest.warns(UserWarning, match="nothing here"):
        assert search(layer, "giraffe").empty


@pytest.mark.filterwarnings("ignore:.*nearest in meaning")
def test_pixels_pick_a_kind_out_of_its_tag(tmp_path, text_map):
    layer = fill(tmp_path, text_map)
    hits = search(layer, "church", k=None)
    assert axes(hits) == [1] * 10 + [2] * 10
    assert hits.uncertain.tolist() == [False] * 10 + [True] * 10
    assert set(search(layer, "buildings", k=None).score) == {0.9}
    assert set(axes(search(layer, "buildings without kites", k=None))) == {1}


def test_a_large_layer_gives_the_hits_of_a_scan(tmp_path, text_map, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_TILES", 700)
    layer = open_layer(fill(tmp_path, text_map, parts="ab", count=700))

    def hits():
        opened = SearchIndex(layer)
        return {(q, id) for q in AXES for id in opened.search(q).rows["tile_id"].to_pylist()}

    exact = hits()
    monkeypatch.setattr(index, "SCANNED_TILES", 100)
    monkeypatch.setattr(similarity, "EXACT_TILES", 100)
    assert len(exact) == 30 and len(hits() & exact) >= 28
    assert len(list(tmp_path.rglob("*.faiss"))) == 2


@pytest.mark.parametrize("damage", [lambda f: f.unlink(), lambda f: f.write_bytes(b"damaged")])
def test_a_lost_text_map_is_named_and_the_next_run_restores_it(tmp_path, text_map, damage):
    damage(fill(tmp_path, text_map) / TEXT_MAP)
    with pytest.raises(InputError, match=f"{TEXT_MAP} is missing or damaged"):
        search(tmp_path, "church")
    assert len(search(tmp_path, tags="buildings")) == 10
    manifest = Manifest.read(locate(tmp_path))
    with write_layer(locate(tmp_path), Revision(manifest, manifest, text_map=text_map)):
        assert checksum((tmp_path / TEXT_MAP).read_bytes()) == manifest.model.text_map
    other = Manifest(model=ModelRecord(name="other", fingerprint="1"))
    with write_layer(locate(tmp_path), Revision(manifest, other, overwrite=True)):
        assert not (tmp_path / TEXT_MAP).exists()
