"""Compare a phrase with the tiles' embeddings, through the layer's text map."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rsic_batch.layer.search.ranking import Floats, Rows
from rsic_batch.layer.search.similarity import SimilarityIndex
from rsic_batch.retrieval.text_map import TextMap

_SPARE = 600  # Tags and captions may lift tiles that are a little further off.


class Likeness(NamedTuple):
    cosines: Callable[[Rows], Floats]
    shortlist: Callable[[int], Rows]


class Pixels:
    def __init__(self, text_map: bytes, similarity: Callable[[], SimilarityIndex]) -> None:
        self._map, self._similarity = TextMap.from_bytes(text_map), similarity

    def likeness(self, sentence: Floats) -> Likeness:
        """To the phrase that has this sentence vector. Lower for one that the map hardly knows."""
        (query,), index = self._map.estimate(sentence[np.newaxis]), self._similarity()
        return Likeness(partial(index.cosines, query), lambda k: index.nearest(query, k + _SPARE))
