"""A score with its bootstrap interval, and what every caption metric takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000

Floats = NDArray[np.float64]


class Unavailable(Exception):
    """A metric cannot run here. The message says why, and is shown in place of a score."""


@dataclass(frozen=True)
class Estimate:
    """A score, and the range that holds 95% of its values when the images are drawn again."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Corpus:
    """Tokenised text: one caption an image from each system, and each image's references."""

    captions: dict[str, list[str]]
    references: list[list[str]]


Scores = dict[str, Estimate]  # by system


def estimate_mean(per_image: ArrayLike) -> Estimate:
    values = np.asarray(per_image, dtype=np.float64)
    return estimate(values, lambda totals: totals / len(values))


def estimate(per_image: Floats, score: Callable[[Floats], Floats]) -> Estimate:
    """Bootstrap a corpus score that is a function of counts summed over the images.

    `score` maps totals [R, ...] to scores [R]. The seed is fixed, so every system and metric
    meets the same resamples.
    """
    random, count = np.random.default_rng(0), len(per_image)
    resampled = [per_image[random.integers(count, size=count)].sum(0) for _ in range(RESAMPLES)]
    scores = score(np.stack([per_image.sum(0), *resampled]))
    low, high = np.percentile(scores[1:], [2.5, 97.5])
    return Estimate(float(scores[0]), float(low), float(high))
