"""A linear test for the tiles that are clearly like a few examples."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsic_batch.inference.stage import Floats
from rsic_batch.retrieval.gallery import Gallery

_MOST_OF_THE_GALLERY = 20_000
_SHRINKAGE = 1.0
_LEAST_LIFT = 10.0


class Background:
    """Ordinary ground: the gallery and, counting as much, any `surroundings` [N, E]."""

    def __init__(self, gallery: Gallery, surroundings: Floats | None) -> None:
        rows = np.flatnonzero(np.array(gallery.authors) != "correction")
        sets: list[NDArray[np.floating]] = [
            gallery.embeddings[rows[:: -(-len(rows) // _MOST_OF_THE_GALLERY)]]
        ]
        sets += [surroundings] if surroundings is not None and len(surroundings) else []
        self._vectors = np.concatenate(sets, dtype=np.float32)
        self._shares = np.concatenate([np.full(len(s), 1 / len(s) / len(sets)) for s in sets])
        self._mean = self._shares @ self._vectors

    @cached_property
    def _precision(self) -> NDArray[np.float64]:
        spread = np.cov(self._vectors.T, aweights=self._shares)
        spread += _SHRINKAGE * spread.trace() / len(spread) * np.eye(len(spread))
        return np.linalg.inv(spread)

    def test_for(self, examples: NDArray[np.floating]) -> tuple[NDArray[np.float64], float]:
        """The weight [E] and bias of a tile's log odds. No weight if it should spread nowhere."""
        offsets, count = examples - self._mean, len(examples)
        if count < 2:
            return np.empty(0), 0.0
        own = offsets @ self._precision
        weight = own.mean(0)
        held_out = (offsets * (count * weight - own)).sum(1) / (count - 1)
        scores = (self._vectors - self._mean) @ weight
        for missed, least in enumerate(np.sort(held_out)[:-1]):
            if (count - missed - 1) / count >= _LEAST_LIFT * self._shares[scores >= least].sum():
                least = max(least - held_out.std(), (least + scores[scores < least].max()) / 2)
                return weight, float(-least - self._mean @ weight)
        return np.empty(0), 0.0
