from dataclasses import replace

import numpy as np
import pytest

from rsic_batch.inference.info import Selection
from rsic_batch.inference.retrieve import Query, Retriever
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import ShardedIndex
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


def retrieved(gallery, degrees, name, neighbours=50, barred=""):
    index, selection = ShardedIndex.of(gallery.embeddings, 3), Selection(neighbours=neighbours)
    retrieve = Retriever(gallery, index, "consensus", selection)
    return retrieve(at(degrees)[None], [Query(name, digest=barred)])[0]


def candidates(*arguments, **options):
    return retrieved(*arguments, **options).candidates.texts


def test_a_training_image_retrieves_neither_itself_nor_its_copies():
    gallery = gallery_of((2, 0, "a", None), (1, 30, "a", None), (1, 90, "a", None))
    gallery = replace(gallery, digests=["same", "same", "b", "c"])
    assert retrieved(gallery, 0, None, 2, barred="same").candidates.rows.tolist() == [2, 3]


def test_only_a_rare_class_wins_a_tile_that_leans_slightly_the_other_way():
    galleries = [gallery_of((60, 0, "a", "field"), (size, 90, "a", "pier")) for size in (5, 55)]
    fitted = map(fit_probe, galleries)
    assert [p.classify(at(43)[None], names).names for names, p in fitted] == [["pier"], ["field"]]


def test_a_class_captions_its_tiles_though_others_are_nearer():
    gallery = gallery_of((60, 0, "a", "field"), (60, 90, "a", "pier"))
    assert candidates(gallery, 10, "pier", neighbours=2) == ["a pier"]


def test_a_training_image_is_not_fetched_for_its_own_prompt():
    gallery = gallery_of((9, 0, "a", "field"), (1, 80, "a", "pier"), (1, 90, "b", "pier"))
    assert candidates(gallery, 10, "pier", neighbours=2, barred="a/9") == ["b pier"]


@pytest.mark.parametrize(("degrees", "wanted"), [(15, "small field"), (10, "large field")])
def test_only_the_nearest_dataset_is_retrieved(degrees, wanted):
    gallery = gallery_of((50, 0, "large", "field"), (5, 25, "small", "field"))
    assert candidates(gallery, degrees, "field") == [wanted]


@pytest.mark.parametrize(("degrees", "wanted"), [(20, "added pier"), (10, "a field")])
def test_a_users_examples_are_retrieved_alone_or_not_at_all(degrees, wanted):
    gallery = gallery_of((50, 0, "a", "field"), (2, 30, "added", "pier"))
    assert candidates(gallery, degrees, "field") == [wanted]
