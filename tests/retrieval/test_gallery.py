import numpy as np
import pytest

from rsic_batch.retrieval.gallery import Gallery

TOWNS = [["tiled roofs"]] * 8 + [["ripe wheat"], ["wheat, ripe", "red roofs"]]


def gallery(author):
    ids, classes = [str(row) for row in range(20)], ["field"] * 10 + ["town"] * 10
    captions = [["ripe wheat"]] * 10 + TOWNS
    return Gallery(np.eye(20, dtype=np.float16), ids, ids, classes, captions, [author] * 20)


def test_a_models_caption_in_the_words_of_another_class_is_dropped():
    clean = gallery("model").without_strays()
    assert clean.captions[10:] == [["tiled roofs"]] * 8 + [["red roofs"]]
    assert clean.ids[-1] == "19"
    assert clean.embeddings.argmax(1).tolist() == [*range(18), 19]


@pytest.mark.parametrize("author", ["dataset", "user"])
def test_peoples_captions_all_stay(author):
    assert gallery(author).without_strays().captions[10:] == TOWNS
