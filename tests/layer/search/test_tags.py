"""Search in a layer whose model has tags."""

import json
from datetime import UTC, datetime

import geopandas
import numpy as np
import pytest

from rsic_batch import InputError, SearchIndex, open_layer, search
from rsic_batch.models.spec import Tag
from tests.layer.search.layers import add_part, new_layer, rsic, squares

pytestmark = pytest.mark.filterwarnings("ignore:.*nearest in meaning")

LEXICON = [
    Tag("houses", "houses?|homes?"),
    Tag("pool", "swimming pools?|pools?"),
    Tag("cropland", "(?<!baseball )fields?"),
    Tag("baseball", "baseball"),
    Tag("forest", "forest"),
    Tag("trees", "trees?", ("forest",)),
    Tag("boats", "boats?"),
]
# In order: caption, tags, their probabilities, and the day in June 2020.
TILES = [
    ("houses along a street", "houses;pool", "0.990;0.700", 1),
    ("houses with a swimming pool", "pool;houses", "0.950;0.900", 2),
    ("houses among trees", "houses;trees", "0.980;0.610", 3),
    ("green fields", "cropland", "0.900", 30),
    ("a baseball field", "baseball", "0.990", None),
    ("leafless forest", "forest", "0.800", None),
    ("dense forest", "forest", "0.970", None),
]


@pytest.fixture
def layer(tmp_path):
    captions, tags, chances, days = map(list, zip(*TILES, strict=True))
    add_part(
        new_layer(tmp_path, (), LEXICON),
        "a",
        squares(len(TILES)),
        caption=captions,
        tags=tags,
        tag_probabilities=chances,
        scene_class=[each.split(";")[0] for each in tags],
        acquired=[day and datetime(2020, 6, day, 18, tzinfo=UTC) for day in days],
    )
    return tmp_path


def found(layer, *text, **filters):
    return [int(id[2:]) for id in search(layer, *text, k=None, **filters).tile_id]


@pytest.mark.parametrize(
    ("query", "tiles"),
    [
        ("Swimming pool", [1, 0]),  # Tile 0's caption does not say so.
        ("fields", [3]),
        ("baseball fields", [4]),
        ("homes with a pool", [1, 0]),
        ("trees", [2, 6, 5]),
        ("leafless forest", [5]),
        ("pools or fields", [1, 3, 0]),
        ("houses without a pool", [2]),
        ("houses with no pool or trees", []),
        ("not houses, forest or fields", [4]),
        ("woodland", [6, 5]),
        ("street", [0]),
    ],
)
@pytest.mark.filterwarnings("ignore:No tile matches")
def test_words_name_tags_and_rank_by_their_probability(layer, query, tiles):
    assert found(layer, query) == tiles


@pytest.mark.parametrize("query", ["giraffe", "boats", "%", ".*", "or"])
def test_what_is_absent_gives_no_hit(layer, query):
    with pytest.warns(UserWarning):
        assert found(layer, query) == []


def test_a_doubtful_hit_is_marked_on_the_screen_and_in_the_file(layer, tmp_path_factory, capsys):
    file = tmp_path_factory.mktemp("hits") / "hits.gpkg"
    assert rsic("search", layer, "pools or trees", "-o", file) == 0
    assert "3 are marked uncertain" in capsys.readouterr().err
    hits = geopandas.read_file(file, layer="tiles")
    assert hits.tile_id[hits.uncertain].tolist() == ["a_2", "a_6", "a_5"]
    assert rsic("search", layer, "pools or trees") == 0
    assert capsys.readouterr().out.count("(uncertain)") == 3


def test_tags_are_counted_among_some_tiles(layer):
    tiles = SearchIndex(open_layer(layer)).tiles
    assert list(tiles.tag_counts().items())[:1] == [("houses", 3)]
    assert tiles.tag_counts(np.isnat(tiles.acquired)) == {"forest": 2, "baseball": 1}


def test_a_word_that_cannot_be_checked_is_named(layer):
    with pytest.warns(UserWarning, match='no words for "giraffes"'):
        assert found(layer, "fields without giraffes") == [3]


def test_a_tag_filters_exactly_and_gives_its_probability(layer, capsys):
    assert rsic("search", layer, "--tag", "POOL", "--tag", "houses", "--json") == 0
    assert [row["score"] for row in json.loads(capsys.readouterr().out)] == [0.9, 0.7]
    assert found(layer, tags="trees") == [2]
    with pytest.raises(InputError, match=r'no tag "pools". Its tags: baseball, boats'):
        search(layer, tags="pools")


@pytest.mark.parametrize(
    ("period", "tiles"),
    [
        ("2020", {0, 1, 2, 3}),
        ("2020-06-02", {1}),
        ("2020-06-02/2020-06", {1, 2, 3}),
        ("/2020-06-02", {0, 1}),
        ("2020-06-03T19:00+02:00/..", {2, 3}),
    ],
)
def test_a_period_holds_both_its_ends_and_no_tile_without_a_date(layer, period, tiles):
    assert set(found(layer, acquired=period)) == tiles


@pytest.mark.parametrize("period", ["/", "01/02/2020", "2021/2020", "June", "2020-13"])
def test_a_doubtful_period_is_refused(layer, period):
    with pytest.raises(InputError, match="is no period"):
        search(layer, acquired=period)
