import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from rsic_batch.retrieval.consensus import Agreement, phrases_of, tidy

CAPTIONS = [
    "two boats lie beside one long pier",
    "several boats lie beside one short wooden pier near town",
    "tall pines cover the steep hill",
    "dry scrub covers the low hill",
]


def test_agreement_is_close_to_cider():
    references = {i: [text] for i, text in enumerate(CAPTIONS)} | {
        i: [f"filler{i}"] for i in range(4, 400)
    }
    matrix = Agreement(list(references.values())).among(CAPTIONS)
    _, cider = Cider().compute_score(references, {i: [CAPTIONS[0]] for i in references})
    assert matrix[0] == pytest.approx(cider[:4] / 10, abs=1e-3)
    assert 0.2 < matrix[0, 1] < 0.8


def test_captions_are_tidied_into_one_form():
    assert tidy(" Two  Boats ,\r\none pier . ") == "two boats, one pier"


texts = st.lists(st.sampled_from("abc"), max_size=6).map(" ".join)


@given(st.lists(st.lists(texts, min_size=1, max_size=3), min_size=1, max_size=4), texts)
def test_coverage_is_the_share_of_phrases_that_an_images_captions_hold(images, unsaid):
    captions = [unsaid, *(text for each in images for text in each)]
    said_of = np.array([[text in each for each in images] for text in captions])
    found = Agreement(images).coverage(captions, said_of)
    for text, row in zip(captions, found, strict=True):
        for image, share in zip(images, row, strict=True):
            held = {phrase for said in image for counts in phrases_of(said) for phrase in counts}
            orders = [[p in held for p in counts] or [0] for counts in phrases_of(text)]
            assert share == pytest.approx(np.mean([np.mean(each) for each in orders]), abs=1e-5)
