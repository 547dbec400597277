import csv
import importlib.util

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.words import read_tags
from rsic_batch.models.lexicon import PLAIN, Lexicon, plain_tag
from rsic_batch.models.spec import Tag

LEXICON = Lexicon(
    [
        Tag("houses", "houses?|homes?"),
        Tag("buildings", "buildings?", ("houses",)),
        Tag("road", "(?<!dirt )roads?"),
        Tag("track", "dirt roads?"),
        Tag("parking", "car parks?"),
        Tag("park", "(?<!car )parks?"),
        Tag("solar", "solar"),
        plain_tag("orchard"),
        plain_tag("trees"),
    ]
)


def test_a_phrase_is_a_whole_name():
    assert LEXICON.split("a few red houses, a car park and solar panels crossed by dirt roads") == (
        *("a few", "red", "houses", ",", "a", "car park", "and", "solar panels"),
        *("crossed", "by", "dirt roads"),
    )


@pytest.mark.parametrize(
    ("caption", "unseen", "wanted"),
    [
        ("red houses along a wide road", {"red"}, "houses along a wide road"),
        ("houses with a young orchard", {"young"}, "houses with an orchard"),
        ("rows of houses beside a park", {"rows"}, "houses beside a park"),
        ("green and brown trees", {"brown"}, "trees"),
        ("houses with solar panels and trees", {"solar panels"}, "houses with trees"),
        ("trees on either side of a road", {"either", "side"}, "trees near a road"),
        ("houses with trees, a park and a road", {"road"}, "houses with trees and a park"),
        ("a park crossed by a road", {"road"}, "a park"),
        ("houses on a road, with trees", {"road"}, "houses, with trees"),
        ("houses facing a road", set(), "houses near a road"),
        ("a large park", {"park"}, ""),
    ],
)
def test_what_is_unseen_is_cut_and_the_rest_still_reads(caption, unseen, wanted):
    assert LEXICON.shortened(caption, set(LEXICON.split(caption)) - unseen) == wanted


WORDS = ["red", "rows", "houses", "road", "trees", "a", "and", "of", "with", ",", "between"]


@given(st.lists(st.sampled_from(WORDS), max_size=12), st.sets(st.sampled_from(WORDS)))
def test_a_shortened_caption_has_no_word_that_is_not_allowed(words, allowed):
    shortened = LEXICON.shortened(" ".join(words), allowed)
    assert set(shortened.replace(",", " ").split()) <= allowed | PLAIN


@pytest.mark.parametrize(
    ("caption", "true", "covers"),
    [
        ("houses among trees", True, 1),
        ("buildings", True, 0),
        ("homes along a road", True, 0.5),
        ("trees", False, 0.5),
        ("houses and a park", False, 0.5),
    ],
)
def test_true_and_covers(caption, true, covers):
    assert LEXICON.score(caption, ["houses", "trees"], ["road"]) == (true, covers)


def test_a_tags_name_is_text_and_no_pattern():
    lexicon = Lexicon([plain_tag("b.rn (old")])
    assert (lexicon.named("a barn (old"), lexicon.named("a b.rn (old")) == (set(), {"b.rn (old"})


def test_scores_equal_the_datasets_own_scorer(real_data):
    script = real_data.parent / "tools" / "score_captions.py"
    if not script.exists():
        pytest.skip("the reference scorer is not beside the data")
    spec = importlib.util.spec_from_file_location("reference", script)
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    examples = read_dataset(real_data / "ground")
    lexicon = Lexicon(read_tags([real_data / "ground"], examples))
    with (real_data / "ground" / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    # Each image's labels against the caption of the next, which is often nearly right.
    for row, example, other in list(zip(rows, examples, rows[1:], strict=False))[::7]:
        wanted = reference.score(other["caption"], row["tags"], row["maybe"])
        assert lexicon.score(other["caption"], *example.labels[:2]) == pytest.approx(wanted)
