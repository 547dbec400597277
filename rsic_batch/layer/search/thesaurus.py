"""Other ways to name a kind of land use, which a small sentence encoder does not know by itself."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.search.terms import content_words, in_context, keyword, usual_word
from rsic_batch.layer.search.vectors import stored_vectors

PHRASES = Path(__file__).with_suffix(".txt")
# Shipped, since encoding takes longer than a search.
VECTORS = Path(__file__).with_suffix(".npz")
# Among so many phrases, one is somewhat near to anything.
_DISCOUNT = 0.15


class Thesaurus:
    def __init__(self, classes: Sequence[str], vector_file: Path) -> None:
        """`vector_file` takes any vectors that were not shipped, as with another encoder."""
        lines = PHRASES.read_text(encoding="utf-8").splitlines()
        entries = [line.replace(":", ",").split(",") for line in lines]
        phrases = [(n, content_words(phrase)) for n, each in enumerate(entries) for phrase in each]
        texts = [in_context(" ".join(map(usual_word, words))) for _, words in phrases]
        self._vectors = stored_vectors(texts, vector_file, VECTORS)
        self._starts = np.cumsum([0, *map(len, entries[:-1])])
        entry_of = {_key(words): n for n, words in phrases}
        entry_of |= {_key(content_words(each[0])): n for n, each in enumerate(entries)}
        known = {name: entry_of.get(_key(content_words(name)), -1) for name in set(classes)}
        self._entries = np.array([known[name] for name in classes], np.int64)

    def nearness(self, query: NDArray[np.float32]) -> NDArray[np.float32]:
        """For each class, how near its nearest phrase comes; -1 for a class with no entry."""
        nearest = np.maximum.reduceat(self._vectors @ query, self._starts) - _DISCOUNT
        return np.append(nearest, np.float32(-1))[self._entries]


def _key(words: list[str]) -> str:
    """Equal for "storage tanks", "StorageTanks" and "storage_tank"."""
    return keyword("".join(words))
