import numpy as np
import pytest

from rsic_batch.retrieval.gallery import Gallery


@pytest.mark.parametrize(("author", "kept"), [("model", 11), ("dataset", 12), ("user", 12)])
def test_only_a_models_caption_from_another_class_is_dropped(author, kept):
    ids, classes = [str(row) for row in range(12)], ["field"] * 10 + ["town"] * 2
    captions = [["ripe wheat"]] * 11 + [["tiled roofs"]]
    gallery = Gallery(np.eye(12, dtype=np.float16), ids, ids, classes, captions, [author] * 12)
    clean = gallery.without_strays()
    assert len(clean) == len(clean.embeddings) == kept
    assert clean.ids[-1] == "11"
