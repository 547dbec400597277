"""Score the tiles of a layer that has tags, by the probabilities of those that a query names."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.manifest import ModelRecord
from rsic_batch.layer.search.catalogue import Catalogue
from rsic_batch.layer.search.ranking import Ranking
from rsic_batch.layer.search.terms import content_words, in_context, keyword, usual_word
from rsic_batch.layer.search.vectors import stored_vectors
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.spec import Tag
from rsic_batch.retrieval.sentences import sentence_encoder

_IMPLIED = 0.5  # times the probability of a tag that implies the one asked for
_SAID = 0.4  # the score of a tile whose caption alone has it
_NEAREST_MEANING = 0.62  # in cosine similarity, for a word to stand for a tag


class TagRanker:
    def __init__(self, tiles: Catalogue, model: ModelRecord, vector_file: Path) -> None:
        named = [
            Tag(t.name, f"{t.words}|{re.escape(t.name)}", t.also_true_of) for t in model.lexicon
        ]
        self._tiles, self._lexicon, self._vector_file = tiles, Lexicon(named), vector_file
        self._patterns = {tag.name: re.compile(rf"\b(?:{tag.words})\b") for tag in model.lexicon}
        self._words, self._known = model.words, set(map(keyword, model.words))

    def rank(self, text: str) -> Ranking:
        """A hit has every tag that `text` names. Other words narrow the hits, if any has them."""
        tags, others = self._parse(text)
        unknown = [word for word in others if keyword(word) not in self._known]
        scores = np.full(len(self._tiles), float(bool(tags or others)), np.float32)
        for tag in tags:
            scores = np.minimum(scores, self._score(tag))
        worded = scores * self._saying(others) if others else scores
        if worded.any() or not others:
            return Ranking(worded, [], bool(tags or others), by_tile=True)
        if not tags:
            meant = self._tag_meant(" ".join(map(usual_word, others)))
            scores = self._score(meant) if meant else worded
        return Ranking(scores, unknown, literal=False, by_tile=True)

    def _parse(self, text: str) -> tuple[set[str], list[str]]:
        """The tags that it names, less those implied by another, and its other content words."""
        tags, others, true_of = set[str](), [], self._lexicon.true_of
        for phrase in self._lexicon.split(text):
            named = self._lexicon.named(phrase) or self._lexicon.named(usual_word(phrase))
            tags |= {tag for tag in named if true_of[tag] & named == {tag}} or named
            others += [] if named else content_words(phrase)
        return tags, others

    def _score(self, tag: str) -> NDArray[np.float32]:
        tiles, words = self._tiles, self._patterns[tag]
        said = np.array([bool(words.search(caption)) for _, caption in tiles.descriptions], bool)
        scores = np.maximum(tiles.chance_of(tag), _SAID * said[tiles.description_numbers])
        for other in self._lexicon.true_of[tag] - {tag}:
            scores = np.maximum(scores, _IMPLIED * tiles.chance_of(other))
        return np.asarray(scores, np.float32)

    def _saying(self, words: list[str]) -> NDArray[np.bool_]:
        wanted = set(map(keyword, words))
        has_all = np.array([wanted <= each for each in self._keywords], bool)
        return has_all[self._tiles.description_numbers]

    @cached_property
    def _keywords(self) -> list[set[str]]:
        return [
            set(map(keyword, content_words(" ".join(each)))) for each in self._tiles.descriptions
        ]

    def _tag_meant(self, phrase: str) -> str | None:
        """The tag that has the word nearest in meaning, if any is near."""
        names = {
            word: tags
            for word in (*self._words, *self._patterns)
            if len(tags := self._lexicon.named(word)) == 1
        }
        if not names:
            return None
        vectors = stored_vectors(list(map(in_context, names)), self._vector_file)
        nearness = vectors @ sentence_encoder()([in_context(phrase)])[0]
        (tag,) = list(names.values())[nearness.argmax()]
        return tag if nearness.max() >= _NEAREST_MEANING else None
