import numpy as np
import pytest

from rsic_batch.inference.electorate import Electorate
from rsic_batch.inference.info import Selection
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training.linear import fit_probe


def at(degrees):
    return np.float32([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def gallery_of(*groups):
    """Each group is a count, a direction, a dataset and a class. Its caption names the last two."""
    rows = [group[1:] for group in groups for _ in range(group[0])]
    ids = [f"{dataset}/{row}" for row, (_, dataset, _) in enumerate(rows)]
    return Gallery(
        np.float16([at(degrees) for degrees, _, _ in rows]),
        ids,
        ids,
        [name for _, _, name in rows],
        [[f"{dataset} {name}"] for _, dataset, name in rows],
        ["user" if dataset == "added" else "dataset" for _, dataset, _ in rows],
    )


def candidates(gallery, degrees, name, searched=100, barred=None):
    similarities = gallery.embeddings.astype(np.float32) @ at(degrees)
    rows = np.argsort(-similarities, kind="stable")[:searched]
    electorate = Electorate(gallery, *fit_probe(gallery))
    return electorate.ballot(at(degrees), name, rows, similarities[rows], Selection(), barred).texts


def test_only_a_rare_class_wins_a_tile_that_leans_slightly_the_other_way():
    galleries = [gallery_of((60, 0, "a", "field"), (size, 90, "a", "pier")) for size in (5, 55)]
    assert [fit_probe(gallery)[1].classify(at(43)[None])[0][0] for gallery in galleries] == [1, 0]


def test_a_class_captions_its_tiles_though_others_are_nearer():
    gallery = gallery_of((60, 0, "a", "field"), (60, 90, "a", "pier"))
    assert candidates(gallery, 10, "pier", searched=5) == ["a pier"]


def test_a_training_image_is_not_fetched_for_its_own_prompt():
    gallery = gallery_of((9, 0, "a", "field"), (1, 80, "a", "pier"), (1, 90, "b", "pier"))
    assert candidates(gallery, 10, "pier", searched=5, barred="a/9") == ["b pier"]


@pytest.mark.parametrize(("degrees", "wanted"), [(10, "small field"), (-10, "large field")])
def test_one_dataset_votes_and_a_small_one_has_a_head_start(degrees, wanted):
    gallery = gallery_of((50, 0, "large", "field"), (5, 25, "small", "field"))
    assert candidates(gallery, degrees, "field") == [wanted]


@pytest.mark.parametrize(("degrees", "wanted"), [(20, "added pier"), (10, "a field")])
def test_a_users_examples_vote_alone_or_not_at_all(degrees, wanted):
    gallery = gallery_of((50, 0, "a", "field"), (2, 30, "added", "pier"))
    assert candidates(gallery, degrees, "field") == [wanted]
