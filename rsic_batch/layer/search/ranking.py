"""A ranking scores any tiles that it is asked about. Rankings combine by "and", "or" and "not"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]  # Tiles, by their places in the catalogue.
Floats = NDArray[np.float32]


class Scores(NamedTuple):
    """One entry for each tile."""

    score: Floats  # Up to 1, and 0 where the tile is no hit.
    uncertain: NDArray[np.bool_]

    def at(self, places: Rows) -> "Scores":
        return Scores(self.score[places], self.uncertain[places])


@dataclass(frozen=True)
class Ranking:
    score: Callable[[Rows], Scores]  # The rows must ascend.
    # A few rows that hold about the best k, which spares a large layer a scan. They may repeat.
    shortlist: Callable[[int], Rows] | None = None
    literal: bool = True  # False if its hits answer only a guess at what the words mean.
    unknown_words: Sequence[str] = ()  # Those that the model cannot write.


def _constant(score: float) -> Ranking:
    return Ranking(
        lambda rows: Scores(np.full(len(rows), score, np.float32), np.zeros(len(rows), bool))
    )


EVERYTHING = _constant(1)
NOTHING = replace(_constant(0), literal=False)


def all_of(rankings: Sequence[Ranking]) -> Ranking:
    """A tile has its lowest score, and is uncertain if any ranking says so."""

    def score(rows: Rows) -> Scores:
        scores, uncertain = zip(*(each.score(rows) for each in rankings), strict=True)
        return Scores(np.min(scores, axis=0), np.any(uncertain, axis=0))

    return _combined(rankings, score) if rankings else EVERYTHING


def any_of(rankings: Sequence[Ranking]) -> Ranking:
    """A tile has its highest score, and is certain if any ranking is sure of it."""

    def score(rows: Rows) -> Scores:
        found = [each.score(rows) for each in rankings]
        sure = np.any([(each.score > 0) & ~each.uncertain for each in found], axis=0)
        return Scores(np.max([each.score for each in found], axis=0), ~sure)

    if not rankings:
        return NOTHING
    lists = [each.shortlist for each in rankings if each.shortlist]
    return replace(
        _combined(rankings, score),
        shortlist=joined(lists) if len(lists) == len(rankings) else None,
    )


def none_of(rankings: Sequence[Ranking]) -> Ranking:
    """The tiles that are no hit of any, not even an uncertain one."""
    barred = any_of(rankings)

    def score(rows: Rows) -> Scores:
        return Scores((barred.score(rows).score == 0).astype(np.float32), np.zeros(len(rows), bool))

    # A thing that cannot be told cannot be left out, and the user must hear so.
    return Ranking(score, None, not barred.unknown_words, barred.unknown_words)


def joined(shortlists: Sequence[Callable[[int], Rows]]) -> Callable[[int], Rows]:
    return lambda k: np.concatenate([each(k) for each in shortlists])


def _combined(rankings: Sequence[Ranking], score: Callable[[Rows], Scores]) -> Ranking:
    if len(rankings) == 1:
        return rankings[0]
    unknown = [word for each in rankings for word in each.unknown_words]
    return Ranking(score, None, all(each.literal for each in rankings), unknown)
