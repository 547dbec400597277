"""Which tags a phrase names, and which it may mean."""

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsic_batch.layer.manifest import ModelRecord
from rsic_batch.layer.search.ranking import Floats
from rsic_batch.layer.search.terms import content_words, in_context, keyword, usual_word
from rsic_batch.layer.search.vectors import stored_vectors
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.spec import Tag

_TAGS_MEANT = 3
_UNRELATED = 0.1  # Any phrase comes this near to some tag.
_MEANT = 0.42  # Lower, and more paraphrases are found, but absent things are too.
_MEANT_WITH_NO_MAP = 0.3  # Such a model has no other way to answer a paraphrase.


class Reading(NamedTuple):
    tags: list[str]  # Those that it names, less those implied by another.
    others: list[str]  # Its other content words.
    exact: bool  # Whether it calls each tag by its own name: "swimming pool", but not "church".


class TagWords:
    def __init__(self, model: ModelRecord, vector_file: Path) -> None:
        self._tags = {
            t.name: Tag(t.name, f"{t.words}|{re.escape(t.name)}", t.also_true_of)
            for t in model.lexicon
        }
        self.lexicon = Lexicon(list(self._tags.values()))
        self._words, self._vector_file = model.words, vector_file
        self._least = _MEANT if model.text_map else _MEANT_WITH_NO_MAP

    def read(self, text: str) -> Reading:
        tags, others, exact, lexicon = set[str](), [], True, self.lexicon
        for phrase in lexicon.split(text):
            named = lexicon.named(phrase) or lexicon.named(usual_word(phrase))
            tags |= {tag for tag in named if lexicon.true_of[tag] & named == {tag}} or named
            others += [] if named else content_words(phrase)
            exact &= not named or any(self._is_own_name(phrase, tag) for tag in named)
        return Reading(sorted(tags), others, exact)

    def meant(self, sentence: Floats) -> dict[str, float]:
        """The tags that are near to a phrase's sentence vector, each with a nearness above 0."""
        if not self._tags:
            return {}
        mean, centres = self._centres
        cosines = centres @ _unit(sentence - mean)
        best = [n for n in np.argsort(-cosines)[:_TAGS_MEANT] if cosines[n] >= self._least]
        return {self.lexicon.tags[n]: float(cosines[n]) - _UNRELATED for n in best}

    def _is_own_name(self, phrase: str, tag: str) -> bool:
        own, used = ({*map(keyword, content_words(each))} for each in (tag, phrase))
        return own <= used and bool(re.fullmatch(self._tags[tag].words, phrase))

    @cached_property
    def _centres(self) -> tuple[Floats, Floats]:
        """The mean of all the tags' words, and the direction from it of each tag's own."""
        named = {word: self.lexicon.named(word) for word in self._words}
        names = {word: min(tags) for word, tags in named.items() if len(tags) == 1}
        names |= {tag: tag for tag in self._tags}
        vectors = stored_vectors(list(map(in_context, names)), self._vector_file)
        mean, owners = vectors.mean(axis=0), np.array(list(names.values()))
        directions = _unit(vectors - mean)
        return mean, _unit(np.array([directions[owners == tag].mean(axis=0) for tag in self._tags]))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6))
