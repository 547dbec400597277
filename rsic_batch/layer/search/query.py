"""The "or" and "without" of a query."""

import re
from collections.abc import Callable

from rsic_batch.errors import InputError
from rsic_batch.layer.search.ranking import Ranking, all_of, any_of, none_of
from rsic_batch.layer.search.terms import content_words

MAX_QUERY_CHARACTERS = 500
_OR = re.compile(r"\bn?or\b")
_LISTED = re.compile(r"\b(?:n?or|and)\b|,")
_WITHOUT = re.compile(r"\b(?:without|(?:but |and |with )?(?:not|no)|except)\b(?!-)")


def rank_query(text: str, rank: Callable[[str], Ranking]) -> Ranking:
    """`rank` scores one plain phrase. All that follows "without" is left out, "or" or not."""
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(f"The query is over {MAX_QUERY_CHARACTERS} characters. Shorten it.")
    wanted, *unwanted = _WITHOUT.split(text.lower())
    either = list(map(rank, _phrases(wanted, _OR)))
    barred = [rank(phrase) for each in unwanted for phrase in _phrases(each, _LISTED)]
    if not barred:
        return any_of(either)
    return all_of([any_of(either), none_of(barred)]) if either else none_of(barred)


def _phrases(text: str, between: re.Pattern[str]) -> list[str]:
    return [phrase.strip() for phrase in between.split(text) if content_words(phrase)]
