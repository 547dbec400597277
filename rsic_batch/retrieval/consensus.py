"""How far captions agree with one another, in the terms of CIDEr."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from math import hypot, log, sqrt
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ORDERS = 4
_LENGTH_DEVIATION = 6.0  # words, as in CIDEr-D
_REMEMBERED_CAPTIONS = 1 << 15
_REMEMBERED_PHRASES = 1 << 16


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+(?:['-]\w+)*", text.lower())


def tidy(caption: str) -> str:
    """The one form in which models learn and write captions: lower case, with no full stop."""
    return re.sub(r" (?=[,.;:!?])", "", " ".join(caption.lower().split())).rstrip(".")


def phrases_of(text: str, orders: int = ORDERS) -> list[Counter[str]]:
    """The n-grams of each order, counted."""
    words = words_of(text)
    shifted = [words[start:] for start in range(orders)]
    return [Counter(map(" ".join, zip(*shifted[:n], strict=False))) for n in range(1, orders + 1)]


def count_images_by_phrase(captions: Iterable[Sequence[str]], orders: int = ORDERS) -> Counter[str]:
    """For each n-gram, how many images have it in some caption."""
    counts: Counter[str] = Counter()
    phrases = lru_cache(None)(lambda text: set().union(*phrases_of(text, orders)))
    for texts in captions:
        counts.update(set().union(*map(phrases, texts)))
    return counts


class _Phrases(NamedTuple):
    keys: NDArray[np.int64]
    weights: NDArray[np.float32]  # CIDEr's
    shares: NDArray[np.float32]  # of the caption, with each order counting alike
    words: int


class Agreement:
    def __init__(self, captions_by_image: Sequence[Sequence[str]]) -> None:
        self._captions = captions_by_image
        self._vector = lru_cache(_REMEMBERED_CAPTIONS)(self._weigh)
        self._phrase = lru_cache(_REMEMBERED_PHRASES)(self._key_and_rarity)

    @cached_property
    def _images_with(self) -> Counter[str]:
        return count_images_by_phrase(self._captions)

    def among(self, captions: Sequence[str]) -> NDArray[np.float32]:
        """[N, N] CIDEr-D, from 0 to 1, without its clipping of repeated n-grams."""
        keys, weights, _, lengths = zip(*map(self._vector, captions), strict=True)
        _, columns, uses = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
        vectors = np.zeros((len(captions), len(uses)), np.float32)
        rows = np.repeat(np.arange(len(captions)), [len(each) for each in keys])
        vectors[rows, columns] = np.concatenate(weights)
        gaps = np.subtract.outer(lengths, lengths).astype(np.float32)
        # Most phrases are one caption's alone, and count only towards its agreement with itself.
        shared = vectors.compress(uses > 1, axis=1)
        # einsum, unlike `@`, starts no BLAS threads to compete with torch's.
        cosines = np.einsum("ap,bp->ab", shared, shared)
        np.fill_diagonal(cosines, np.einsum("ap,ap->a", vectors, vectors))
        return np.asarray(cosines * np.exp(-(gaps**2) / (2 * _LENGTH_DEVIATION**2)))

    def coverage(self, captions: Sequence[str], said_of: NDArray[np.bool_]) -> NDArray[np.float32]:
        """[N, images] the share of a caption's phrases that some caption of each image has.

        `said_of` [N, images] tells whose captions they are.
        """
        keys, _, shares, _ = zip(*map(self._vector, captions), strict=True)
        sizes, all_keys = [len(each) for each in keys], np.concatenate(keys)
        _, phrases, uses = np.unique(all_keys, return_inverse=True, return_counts=True)
        by_phrase = np.repeat(said_of, sizes, axis=0)[np.argsort(phrases)]
        has = np.logical_or.reduceat(by_phrase, np.cumsum(uses) - uses)
        covered = has[phrases] * np.concatenate(shares)[:, None]
        return np.add.reduceat(covered, np.cumsum(sizes) - sizes)

    def _weigh(self, caption: str) -> _Phrases:
        keys: list[int] = []
        weights: list[float] = []
        shares: list[float] = []
        by_order = phrases_of(caption)
        for counts in filter(None, by_order):
            own_keys, rarities = zip(*map(self._phrase, counts), strict=True)
            raw = list(map(mul, counts.values(), rarities))
            norm = sqrt(ORDERS) * hypot(*raw) or 1
            keys += own_keys
            weights += [weight / norm for weight in raw]
            shares += [1 / (ORDERS * len(counts))] * len(counts)
        # A text with no words still needs a row to sum over.
        by_rarity, by_share = np.array([weights or [0], shares or [0]], np.float32)
        return _Phrases(np.array(keys or [0], np.int64), by_rarity, by_share, by_order[0].total())

    def _key_and_rarity(self, phrase: str) -> tuple[int, float]:
        key = int.from_bytes(blake2b(phrase.encode(), digest_size=7).digest())
        return key, log((len(self._captions) + 1) / max(1, self._images_with[phrase]))
