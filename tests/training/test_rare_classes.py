from dataclasses import replace

import numpy as np

from rsic_batch.inference.folder import open_model
from rsic_batch.inference.judge import Judge
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training.linear import fit_probe


def two_classes(common, rare):
    embeddings = np.repeat(np.eye(2, dtype=np.float16), [common, rare], axis=0)
    ids, classes = list(map(str, range(common + rare))), ["field"] * common + ["pier"] * rare
    return Gallery(embeddings, ids, ids, classes, [["x"]] * len(ids), ["dataset"] * len(ids))


def test_only_a_rare_class_wins_a_tile_that_leans_slightly_the_other_way():
    leaning = np.array([[0.73, 0.68]])
    winners = [fit_probe(two_classes(60, size))[1].classify(leaning)[0][0] for size in (5, 55)]
    assert winners == [1, 0]


def test_a_rare_class_captions_its_tiles_though_others_are_nearer(tiny_model):
    judge = Judge(open_model(tiny_model))
    gallery = judge.gallery
    other = next(name for name in gallery.classes if name != gallery.classes[0])
    evidence = judge.gather(gallery.embeddings[:1].astype(np.float32), np.zeros(1, np.float32))
    alone = evidence.neighbours._make(column[:, :1] for column in evidence.neighbours)
    evidence = replace(evidence, classes=[other], neighbours=alone)
    found = judge.decide(evidence, judge.ballots(evidence), "retrieval")
    rows = gallery.rare_classes()[other]
    assert any(found.caption[0] in captions for captions in gallery.captions_of(rows))
    assert found.caption[0] not in gallery.captions[0]
    assert (
        found.neighbour_caption[0] == gallery.captions[gallery.ids.index(found.neighbour_id[0])][0]
    )
