"""A linear test for the tiles that are clearly like a few examples.

It is Fisher's discriminant with the covariance of ordinary ground. That needs no negatives, and is
hardly moved if some of that ground shows the very thing. A tile's *likeness* is its place along
the discriminant: 0 for average ground, and 1 for the examples' mean. All limits are in those terms,
so they follow the model's own similarities. They were chosen on `ground`'s val split.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsic_batch.inference.stage import Floats
from rsic_batch.retrieval.gallery import Gallery

_MOST_OF_THE_GALLERY = 20_000
_SHRINKAGE = 1.0  # times the mean variance, added in every direction
_AMONG_SURROUNDINGS, _ANYWHERE = 0.55, 0.75  # the least likeness
_DEVIATIONS = 3.0, 1.5  # above average ground, from an agreement of 0 to one of 0.5
# For examples that share nothing: of a new thing, and against the model. Agreement lowers these.
_IF_UNRELATED, _TO_OVERRULE = 0.8, 1.0
# Where less of the gallery than this share is as like the examples as they are like each other,
# what they have in common may be only their town or sensor.
_FAMILIAR_SHARE, _NEARLY_EQUAL = 0.004, 0.9
_OWN_DEVIATIONS = 3.0
_ODDS_PER_LIKENESS = 8.0


class LinearTest(NamedTuple):
    """A tile passes if its embedding times `weight`, plus `bias`, is over 0. That is log odds."""

    weight: list[float]  # empty if no tile should pass
    bias: float


class Background:
    """Ordinary ground: the gallery and, counting as much, any `surroundings` [N, E].

    Those are other tiles from where the examples are.
    """

    def __init__(self, gallery: Gallery, surroundings: Floats | None = None) -> None:
        rows = np.flatnonzero(np.array(gallery.authors) != "correction")
        sets: list[NDArray[np.floating]] = [
            gallery.embeddings[rows[:: -(-len(rows) // _MOST_OF_THE_GALLERY)]]
        ]
        sets += [surroundings] if surroundings is not None and len(surroundings) else []
        self._vectors, self._is_local = np.concatenate(sets, dtype=np.float32), len(sets) > 1
        self._shares = np.concatenate([np.full(len(s), 1 / len(s) / len(sets)) for s in sets])
        self._mean = self._shares @ self._vectors

    @cached_property
    def _precision(self) -> NDArray[np.float64]:
        spread = np.cov(self._vectors.T, aweights=self._shares)
        spread += _SHRINKAGE * spread.trace() / len(spread) * np.eye(len(spread))
        return np.linalg.inv(spread)

    def test_for(self, examples: NDArray[np.floating], overrules: bool) -> LinearTest:
        """From embeddings [N, E]. `overrules` is for a name that the model was trained to tell."""
        offsets, count = examples - self._mean, len(examples)
        if count < 2:
            return LinearTest([], 0.0)
        directions = offsets @ self._precision
        products = directions @ offsets.mean(0)
        weight = directions.mean(0) / products.mean()
        # Each example's likeness to the others: 0 if they share nothing, 1 if they are equal.
        held_out = (
            (count * products - (directions * offsets).sum(1)) / (count - 1) / products.mean()
        )
        agreement = held_out.mean()

        likeness = self._vectors @ weight - self._mean @ weight
        least = max(
            _AMONG_SURROUNDINGS if self._is_local else _ANYWHERE,
            (_TO_OVERRULE if overrules else _IF_UNRELATED) - agreement / 2,
            np.interp(agreement, (0, 0.5), _DEVIATIONS) * np.sqrt(self._shares @ likeness**2),
        )
        if not self._is_local and (likeness > agreement).mean() < _FAMILIAR_SHARE:
            least = max(least, _NEARLY_EQUAL)
        # Examples that hardly vary show their own bounds, however wide or near other ground is.
        if (fringe := agreement - _OWN_DEVIATIONS * held_out.std()) > _NEARLY_EQUAL:
            least = fringe
        bias = -_ODDS_PER_LIKENESS * (least + self._mean @ weight)
        return LinearTest((_ODDS_PER_LIKENESS * weight).round(4).tolist(), round(float(bias), 4))
