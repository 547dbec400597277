from unittest import mock

import pytest

from rsic_batch import InputError, search
from rsic_batch.layer.search import thesaurus, vectors
from rsic_batch.layer.search.terms import keyword
from rsic_batch.retrieval import sentences as encoder
from tests.layer.search.layers import CAPTIONS, add_part, new_layer, squares

pytestmark = pytest.mark.filterwarnings("ignore:.*nearest in meaning")


@pytest.mark.parametrize(
    ("query", "scene_class"),
    [
        ("boat", "harbor"),
        ("Where are the STORAGE TANKS?", "storage tanks"),
        ("jets", "airport"),
        ("marina", "harbor"),
        ("yachts", "harbor"),
        ("woodland", "forest"),
        ("automobiles", "parking lot"),
    ],
)
def test_finds_by_words_and_by_meaning(layer, query, scene_class):
    assert search(layer, query, k=40).scene_class.tolist() == [scene_class] * 40


@pytest.mark.parametrize(("query", "number"), [("jets", 0), ("marina", 1), ("woodland", 3)])
def test_needs_no_classes(tmp_path, query, number):
    add_part(new_layer(tmp_path, classes=()), "a", squares(7), scene_class=[None] * 7)
    assert search(tmp_path, query).caption[0] == list(CAPTIONS.values())[number]


@pytest.mark.parametrize("name", ["storage tanks", "StorageTanks", "tank_farm"])
def test_the_thesaurus_serves_a_class_however_it_is_written(tmp_path, name):
    layer = new_layer(tmp_path, classes=[name])
    add_part(layer, "a", squares(1), caption=["white circles"], scene_class=[name])
    assert len(search(tmp_path, "gasometers")) == 1


def test_the_shipped_vectors_are_the_thesaurus(tmp_path, monkeypatch):
    shipped = vectors._load(thesaurus.VECTORS)
    monkeypatch.setattr(thesaurus, "VECTORS", None)
    thesaurus.Thesaurus([], tmp_path / "fresh.npz")
    fresh = vectors._load(tmp_path / "fresh.npz")
    assert fresh.keys() == shipped.keys(), f"Copy {tmp_path}/fresh.npz to thesaurus.npz."
    # CPUs round int8 products in their own ways.
    assert min(fresh[key] @ shipped[key] for key in fresh) > 0.95


def test_a_residential_area_has_houses(layer):
    add_part(layer, "c", squares(1), caption=["a quiet residential area"], scene_class=[None])
    assert "c_0" in set(search(layer, "houses").tile_id)


def test_orders_by_match_then_confidence_with_unfamiliar_tiles_last(tmp_path):
    both, one = "storage tanks are beside a river", "storage tanks are beside a road"
    add_part(
        new_layer(tmp_path),
        "a",
        squares(5),
        caption=[both, one, both, both, one],
        scene_class=["storage tanks"] * 5,
        confidence=[0.99, 0.9, 0.3, 0.6, 0.95],
        unfamiliar=[True, False, False, False, False],
    )
    hits = search(tmp_path, "storage tanks by the river")
    assert hits.tile_id.tolist() == ["a_3", "a_2", "a_4", "a_1", "a_0"]


@pytest.mark.parametrize("query", ["giraffe", "a birthday cake", "寿司"])
def test_says_when_the_model_has_no_words(layer, query):
    with pytest.warns(UserWarning, match="model has no words for .* nothing here"):
        assert search(layer, query).empty


def test_a_near_miss_is_no_hit_when_the_model_knows_the_thing(layer):
    with pytest.warns(UserWarning, match='No caption in this layer says "river"'):
        assert search(layer, "river").empty


def test_says_when_hits_match_only_in_meaning(layer):
    with pytest.warns(UserWarning, match='no words for "yachts". These are the nearest'):
        assert len(search(layer, "yachts")) == 10


@pytest.mark.parametrize("query", ["%", "_", "", "'", '" OR 1=1 --', "'; DROP TABLE x; --", ".*"])
def test_patterns_and_sql_are_only_text(layer, query):
    with pytest.warns(UserWarning, match="nothing here"):
        assert search(layer, query).empty


def test_punctuation_does_not_change_a_query(layer):
    assert search(layer, "%'boats\"%").tile_id.equals(search(layer, "boats").tile_id)


def test_a_very_long_query_is_refused(layer):
    with pytest.raises(InputError, match="500 characters"):
        search(layer, "boats " * 100)


@pytest.mark.parametrize(
    ("one", "other"),
    [("beach", "beaches"), ("factory", "factories"), ("overpass", "flyovers"), ("house", "houses")],
)
def test_plurals_and_other_names_are_one_keyword(one, other):
    assert keyword(one) == keyword(other)


def test_vectors_of_another_encoder_are_not_used(tmp_path, monkeypatch):
    file = tmp_path / "texts.npz"
    ours = vectors.stored_vectors(["boats"], file)
    other = mock.Mock(fingerprint=b"other", return_value=-ours)
    monkeypatch.setattr(vectors, "sentence_encoder", lambda: other)
    for _ in range(2):
        assert (vectors.stored_vectors(["boats"], file) == -ours).all()
    other.assert_called_once()


def test_a_missing_encoder_says_what_to_download(tmp_path, monkeypatch):
    monkeypatch.setenv(encoder.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=encoder.REPOSITORY):
        encoder.sentence_encoder.__wrapped__()
