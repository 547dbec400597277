"""How far a lesson spreads, among drawn embeddings with a known cause for each likeness."""

import numpy as np
import pytest

from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training.likeness import Background

THING, PLACE = np.eye(64)[:2]


def draw(rng, count, *traits):
    vectors = rng.normal(0, 1, (count, 64)) + 7 * sum(traits)
    return np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def background(rng, surroundings=None):
    vectors = np.vstack([draw(rng, 980), draw(rng, 20, THING)]).astype(np.float16)
    ids = list(map(str, range(1000)))
    gallery = Gallery(vectors, ids, ids, [None] * 1000, [[""]] * 1000, ["dataset"] * 1000)
    return Background(gallery, surroundings)


def share(test, tiles):
    return (tiles @ test.weight + test.bias > 0).mean()


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def test_a_thing_is_learnt_though_the_gallery_holds_some_unlabelled(rng):
    test = background(rng).test_for(draw(rng, 10, THING), overrules=False)
    assert share(test, draw(rng, 500, THING)) > 0.5
    assert share(test, draw(rng, 500)) < 0.01


def test_among_its_surroundings_the_thing_is_learnt_and_not_the_place(rng):
    around = np.vstack([draw(rng, 280, PLACE), draw(rng, 20, PLACE, THING)])
    test = background(rng, around).test_for(draw(rng, 10, PLACE, THING), overrules=False)
    assert share(test, draw(rng, 500, PLACE, THING)) > 0.7
    assert share(test, draw(rng, 500, PLACE)) < 0.01


@pytest.mark.parametrize("count", [2, 3, 10])
def test_examples_that_share_only_their_place_hardly_spread(rng, count):
    test = background(rng, draw(rng, 300, PLACE)).test_for(draw(rng, count, PLACE), overrules=False)
    assert share(test, draw(rng, 500, PLACE)) < 0.02


def test_overruling_the_model_takes_more_likeness_and_one_example_is_too_few(rng):
    ground, examples = background(rng, draw(rng, 300)), draw(rng, 3, THING)
    new, known = (ground.test_for(examples, overrules) for overrules in (False, True))
    assert known.weight == new.weight and known.bias < new.bias
    assert not ground.test_for(examples[:1], overrules=False).weight
