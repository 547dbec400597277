"""Score the tiles of a layer that has tags, by the probabilities of those that a query names."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rsic_batch.layer.manifest import ModelRecord
from rsic_batch.layer.search.catalogue import Catalogue
from rsic_batch.layer.search.ranking import NOTHING, Ranking, Rows, Scores, all_of, any_of
from rsic_batch.layer.search.terms import content_words, in_context, keyword, usual_word
from rsic_batch.layer.search.vectors import stored_vectors
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.spec import Tag
from rsic_batch.retrieval.sentences import sentence_encoder

SURE = 0.7  # A lower score is uncertain.
_IMPLIED = 0.5  # times the probability of a tag that implies the one asked for
_NEAREST_MEANING = 0.62  # in cosine similarity, for a word to stand for a tag


def rank_tag(tiles: Catalogue, tag: str, weight: float = 1) -> Ranking:
    """The tiles that have the tag, by `weight` times its probability."""

    def score(rows: Rows) -> Scores:
        chances = weight * tiles.chances(tag, rows)
        return Scores(chances, (chances < SURE) | tiles.unfamiliar[rows])

    return Ranking(score, partial(tiles.likeliest, tag))


class TagRanker:
    def __init__(self, tiles: Catalogue, model: ModelRecord, vector_file: Path) -> None:
        named = [
            Tag(t.name, f"{t.words}|{re.escape(t.name)}", t.also_true_of) for t in model.lexicon
        ]
        self._tiles, self._lexicon, self._vector_file = tiles, Lexicon(named), vector_file
        self._words, self._known = model.words, set(map(keyword, model.words))

    def rank(self, text: str) -> Ranking:
        """A hit has every tag that `text` names. Other words narrow the hits, if any has them."""
        tags, others = self.parse(text)
        tagged = all_of(list(map(self.having, tags)))
        if not others:
            return tagged
        saying = self._tiles.saying(others)[self._tiles.description_numbers]
        if tagged.score(np.flatnonzero(saying)).score.any():
            said = Ranking(
                lambda rows: Scores(saying[rows].astype(np.float32), self._tiles.unfamiliar[rows])
            )
            return all_of([tagged, said])
        if not tags:
            meant = self._tag_meant(" ".join(map(usual_word, others)))
            tagged = self.having(meant) if meant else NOTHING

        def guessed(rows: Rows) -> Scores:
            return Scores(tagged.score(rows).score, np.ones(len(rows), bool))

        unknown = [word for word in others if keyword(word) not in self._known]
        return replace(tagged, score=guessed, literal=False, unknown_words=unknown)

    def parse(self, text: str) -> tuple[list[str], list[str]]:
        """The tags that it names, less those implied by another, and its other content words."""
        tags, others, true_of = set[str](), [], self._lexicon.true_of
        for phrase in self._lexicon.split(text):
            named = self._lexicon.named(phrase) or self._lexicon.named(usual_word(phrase))
            tags |= {tag for tag in named if true_of[tag] & named == {tag}} or named
            others += [] if named else content_words(phrase)
        return sorted(tags), others

    def having(self, tag: str) -> Ranking:
        """The tiles that have the tag, and then those that have one that implies it."""
        weights = dict.fromkeys(self._lexicon.true_of[tag], _IMPLIED) | {tag: 1}
        return any_of([rank_tag(self._tiles, *each) for each in weights.items()])

    def _tag_meant(self, phrase: str) -> str | None:
        """The tag that has the word nearest in meaning, if any is near."""
        names = {
            word: tags
            for word in (*self._words, *self._lexicon.tags)
            if len(tags := self._lexicon.named(word)) == 1
        }
        if not names:
            return None
        vectors = stored_vectors(list(map(in_context, names)), self._vector_file)
        nearness = vectors @ sentence_encoder()([in_context(phrase)])[0]
        (tag,) = list(names.values())[nearness.argmax()]
        return tag if nearness.max() >= _NEAREST_MEANING else None
