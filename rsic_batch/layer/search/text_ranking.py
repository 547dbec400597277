"""Score tiles against a phrase by their tags, their captions and their pixels."""

from functools import partial

import numpy as np

from rsic_batch.layer.manifest import ModelRecord
from rsic_batch.layer.search.catalogue import Catalogue
from rsic_batch.layer.search.pixels import Pixels
from rsic_batch.layer.search.ranking import Floats, Ranking, Rows, Scores, all_of, any_of, joined
from rsic_batch.layer.search.tag_words import TagWords
from rsic_batch.layer.search.terms import content_words, keyword
from rsic_batch.retrieval.sentences import sentence_encoder

_SURE = 0.7  # A lower score is uncertain.
_IMPLIED = 0.5  # times the probability of a tag that implies the one asked for

# Evidence adds up. These were chosen on `benchmarks/search_development.py`.
_NAMED = 0.25  # times the probability of the tags that the phrase names
_SAID = 0.25  # if the caption has its words
_UNSEEN = 0.08  # in place of the pixels' cosine, in a layer with no text map
_ENOUGH = 0.25  # for a hit
_CONVINCING = 0.5  # for a score of `_SURE`


def rank_tag(tiles: Catalogue, tag: str, weight: float = 1) -> Ranking:
    """The tiles that have the tag, by `weight` times its probability."""
    return Ranking(
        lambda rows: _judged(tiles, rows, weight * tiles.chances(tag, rows)),
        partial(tiles.likeliest, tag),
    )


class TextRanker:
    def __init__(
        self, tiles: Catalogue, model: ModelRecord, tag_words: TagWords, pixels: Pixels | None
    ) -> None:
        self._tiles, self._tag_words, self._pixels = tiles, tag_words, pixels
        self._known = set(map(keyword, content_words(" ".join(model.words))))

    def rank(self, text: str) -> Ranking:
        """A hit has every tag that `text` names. If that is not all it asks, evidence decides."""
        tiles, words = self._tiles, content_words(text)
        tags, others, exact = self._tag_words.read(text)
        named = all_of(list(map(self._having, tags)))
        if not others and (exact or not self._pixels):
            return named

        (sentence,) = sentence_encoder()([text])
        looks = self._pixels.likeness(sentence) if self._pixels else None
        meant = {} if tags else self._tag_words.meant(sentence)
        unknown = [word for word in others if keyword(word) not in self._known]
        saying, is_said = tiles.saying(others or words), bool(tiles.saying(words).any())
        # Other words narrow the tags' tiles only if captions show that they can be told.
        least = _ENOUGH if not tags else _ENOUGH + _NAMED / 2 if others and is_said else 0

        def evidence(rows: Rows, chances: Floats) -> Floats:
            by_tag = [nearness * tiles.chances(tag, rows) for tag, nearness in meant.items()]
            total = np.max([_NAMED * chances * bool(tags), *by_tag], axis=0)
            total += _SAID * saying[tiles.description_numbers[rows]]
            total += np.maximum(looks.cosines(rows), 0) if looks else _UNSEEN
            return np.asarray(total)

        def score(rows: Rows) -> Scores:
            scores = named.score(rows).score
            places = np.flatnonzero(scores)
            found = evidence(rows[places], scores[places])
            scores[places] = (found >= least) * (1 - (1 - _SURE) ** (found / _CONVINCING))
            return _judged(tiles, rows, scores, is_guess=bool(unknown) and not is_said)

        if not looks:
            return Ranking(score, None, is_said, unknown)
        lists = [partial(tiles.likeliest, tag) for tag in (*tags, *meant)]
        lists += [partial(tiles.best_described, saying)] if is_said else []
        return Ranking(score, joined([looks.shortlist, *lists]), is_said or not unknown, unknown)

    def _having(self, tag: str) -> Ranking:
        """The tiles that have the tag, and then those that have one that implies it."""
        weights = dict.fromkeys(self._tag_words.lexicon.true_of[tag], _IMPLIED) | {tag: 1}
        return any_of([rank_tag(self._tiles, *each) for each in weights.items()])


def _judged(tiles: Catalogue, rows: Rows, scores: Floats, is_guess: bool = False) -> Scores:
    return Scores(scores, (scores < _SURE) | tiles.unfamiliar[rows] | is_guess)
