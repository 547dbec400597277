"""Score the tiles of a layer that has no tags, by their captions' words and meaning."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.manifest import ModelRecord
from rsic_batch.layer.search.catalogue import Catalogue, Description
from rsic_batch.layer.search.ranking import Ranking, Rows, Scores
from rsic_batch.layer.search.terms import (
    content_words,
    in_context,
    keyword,
    usual_word,
    with_implied,
)
from rsic_batch.layer.search.thesaurus import Thesaurus
from rsic_batch.layer.search.vectors import stored_vectors
from rsic_batch.retrieval.sentences import sentence_encoder

# Scores are rounded to this, so that confidence orders captions that match about equally well.
SCORE_STEP = 0.05

# A score's shares from the whole caption, the class and the nearest words.
_WEIGHTS = (0.2, 0.5, 0.3)
_WEIGHTS_WITH_NO_CLASS = (0.6, 0.0, 0.4)
_WEAKEST_MATCH = 0.5
_BEHIND_THE_BEST = 0.1


class CaptionRanker:
    """It scores the layer's distinct descriptions, which are few."""

    def __init__(self, tiles: Catalogue, model: ModelRecord, vector_file: Path) -> None:
        self._tiles = tiles
        # The model's classes compete too: a pond is no answer to "river" just because the layer
        # happens to have no river.
        descriptions = [*tiles.descriptions, *(Description(name, "") for name in model.classes)]
        said = [with_implied(content_words(" ".join(description))) for description in descriptions]
        words = sorted({word for line in said for word in line})
        self._keywords = np.array([keyword(word) for word in words], object)
        self._known = {*self._keywords, *map(keyword, content_words(" ".join(model.words)))}
        self._words_said = _word_numbers(said, words)

        classes = [in_context(name) for name, _ in descriptions]
        captions = [caption or in_context(name) for name, caption in descriptions]
        vectors = stored_vectors([*captions, *classes, *map(in_context, words)], vector_file)
        self._caption_vectors, self._class_vectors, self._word_vectors = np.split(
            vectors, [len(captions), 2 * len(captions)]
        )
        self._thesaurus = Thesaurus([name for name, _ in descriptions], vector_file)
        shares = [_WEIGHTS if name else _WEIGHTS_WITH_NO_CLASS for name, _ in descriptions]
        self._weights = np.array(shares, np.float32).reshape(-1, 3).T

    def rank(self, text: str) -> Ranking:
        words = content_words(text)
        unknown = [word for word in words if keyword(word) not in self._known]
        usual = [usual_word(word) for word in words]
        phrases = list(dict.fromkeys([*usual, " ".join(usual)]))
        vectors = dict(zip(phrases, sentence_encoder()(map(in_context, phrases)), strict=True))

        # [query words, descriptions]: how near the description's nearest word comes, 1 if the same.
        support = np.array([self._support(word, vectors[word]) for word in usual])
        query = vectors[" ".join(usual)]
        by_class = np.maximum(self._class_vectors @ query, self._thesaurus.nearness(query))
        parts = [self._caption_vectors @ query, by_class, support.mean(axis=0)]
        scores = (self._weights * parts).sum(axis=0)

        has_every_word = (support == 1).all(axis=0)
        near = scores >= max(_WEAKEST_MATCH, scores.max(initial=0) - _BEHIND_THE_BEST)
        rounded = np.maximum(np.round(scores / SCORE_STEP), 1) * SCORE_STEP
        tiles = self._tiles
        hits = np.where(has_every_word | near, rounded, 0).astype(np.float32)

        def score(rows: Rows) -> Scores:
            numbers = tiles.description_numbers[rows]
            return Scores(hits[numbers], ~has_every_word[numbers] | tiles.unfamiliar[rows])

        literal = bool(has_every_word[: len(tiles.descriptions)].any())
        return Ranking(score, partial(tiles.best_described, hits), literal, unknown)

    def _support(self, word: str, vector: NDArray[np.float32]) -> NDArray[np.float32]:
        nearness = np.minimum(self._word_vectors @ vector, 0.99)
        nearness[self._keywords == keyword(word)] = 1
        return np.append(nearness, np.float32(0))[self._words_said].max(axis=0, initial=0)


def _word_numbers(lines: list[list[str]], words: list[str]) -> NDArray[np.int64]:
    """[longest line, lines]: each line's places in `words`, padded with -1."""
    places = {word: place for place, word in enumerate(words)}
    numbers = np.full((max(map(len, lines), default=0), len(lines)), -1)
    for column, line in enumerate(lines):
        numbers[: len(line), column] = [places[word] for word in line]
    return numbers
