import pytest
from pycocoevalcap.cider.cider import Cider

from rsic_batch.retrieval.consensus import Agreement, tidy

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
