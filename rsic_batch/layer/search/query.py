"""The "or" and "without" of a query."""

import re
from collections.abc import Callable

import numpy as np

from rsic_batch.errors import InputError
from rsic_batch.layer.search.ranking import Ranking
from rsic_batch.layer.search.terms import content_words

MAX_QUERY_CHARACTERS = 500
_OR = re.compile(r"\bn?or\b")
_WITHOUT = re.compile(r"\b(?:without|(?:but |and |with )?(?:not|no)|except)\b(?!-)")


def rank_query(text: str, rank: Callable[[str], Ranking]) -> Ranking:
    """`rank` scores one plain phrase. All that follows "without" is left out, "or" or not."""
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(f"The query is over {MAX_QUERY_CHARACTERS} characters. Shorten it.")
    wanted, *unwanted = _WITHOUT.split(text.lower())
    either = [rank(phrase) for phrase in _phrases(wanted, _OR) or [""]]
    barred = [
        rank(p) for each in unwanted for p in _phrases(each, re.compile(r"\b(?:n?or|and)\b|,"))
    ]
    scores = np.max([each.scores for each in either], axis=0)
    if barred and not content_words(wanted):
        scores = np.ones_like(scores)
    for each in barred:
        scores = np.where(each.scores > 0, 0, scores)
    unknown = [word for each in (*either, *barred) for word in each.unknown_words]
    literal = all(each.literal for each in either) or (not content_words(wanted) and bool(barred))
    # A thing that cannot be told cannot be left out, and the user must hear so.
    return Ranking(
        scores, unknown, literal and not any(b.unknown_words for b in barred), either[0].by_tile
    )


def _phrases(text: str, between: re.Pattern[str]) -> list[str]:
    return [phrase.strip() for phrase in between.split(text) if content_words(phrase)]
