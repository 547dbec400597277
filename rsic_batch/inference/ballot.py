"""One tile's candidate captions, and the vote among them (minimum Bayes risk under CIDEr)."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsic_batch.choices import Decoder
from rsic_batch.inference.info import Selection
from rsic_batch.models.spec import PromptKind
from rsic_batch.retrieval.consensus import Agreement

Floats = NDArray[np.float32]


@dataclass
class Ballot:
    texts: list[str]  # the retrieved captions, nearest first, then the decoder's other hypotheses
    measure: Agreement
    votes: Floats  # [neighbours, texts] each neighbour's one vote, split among its captions
    similarities: Floats  # [neighbours]
    by_user: bool
    nearest_captions: list[str]
    written: tuple[str, ...] = ()  # the decoder's hypotheses, best first
    log_probabilities: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        retrieved: list[list[str]],
        similarities: Floats,
        agreement: Agreement,
        by_user: bool,
        nearest_captions: list[str],
    ) -> "Ballot":
        """`retrieved` holds each voter's captions, nearest first."""
        texts = list(dict.fromkeys(text for each in retrieved for text in each))
        columns = {text: column for column, text in enumerate(texts)}
        votes = np.zeros((len(retrieved), len(texts)), np.float32)
        for row, captions in zip(votes, retrieved, strict=True):
            for text in captions:
                row[columns[text]] += 1 / len(captions)
        return cls(texts, agreement, votes, similarities, by_user, nearest_captions)

    @cached_property
    def agreement(self) -> Floats:
        """[texts, texts]"""
        return self.measure.among(self.texts)

    @cached_property
    def coverage(self) -> Floats:
        """[texts, neighbours]"""
        return self.measure.coverage(self.texts, self.votes.T > 0)

    def with_hypotheses(self, hypotheses: dict[str, float]) -> "Ballot":
        ballot = copy(self)  # keeps the tables above, where no text is new
        if new := [text for text in hypotheses if text not in self.texts]:
            votes = np.pad(self.votes, ((0, 0), (0, len(new))))
            ballot = replace(self, texts=self.texts + new, votes=votes)
        ballot.written, ballot.log_probabilities = tuple(hypotheses), dict(hypotheses)
        return ballot

    def prompt(self, kind: PromptKind, selection: Selection) -> list[str]:
        """The captions that the language model is shown."""
        if kind == "nearest":
            return self.nearest_captions
        return [self.texts[self.winner("retrieval", selection)]]

    def support(self, selection: Selection) -> Floats:
        """Each text's expected agreement with the neighbours' captions."""
        weights = self._weights(selection)
        support = self.agreement @ (weights @ self.votes)
        if selection.caution:
            support += selection.caution * (self.coverage @ weights)
        return np.asarray(support)

    def shortlist(self, selection: Selection) -> list[int]:
        """The retrieved captions with most support, best first."""
        # Rounded, so that captions which tie are ordered by rank and not by float noise.
        support = np.where(self.votes.any(0), self.support(selection).round(5), -1)
        best = np.argsort(-support, kind="stable")[: selection.shortlist]
        return [int(index) for index in best if support[index] >= 0]

    def unscored(self, selection: Selection) -> list[str]:
        """What the decoder must still score before a `fusion` vote."""
        shortlist = (self.texts[index] for index in self.shortlist(selection))
        return [text for text in shortlist if text not in self.written]

    def winner(self, decoder: Decoder, selection: Selection) -> int:
        if decoder == "beam":
            return self.texts.index(self.written[0])
        shortlist = self.shortlist(selection)
        # The decoder never saw what a user added, so it has no say among those examples.
        if decoder == "retrieval" or self.by_user:
            return shortlist[0]
        candidates = list(dict.fromkeys([*map(self.texts.index, self.written), *shortlist]))
        texts = [self.texts[index] for index in candidates]
        scores = np.array([self.log_probabilities[text] for text in texts])
        belief = np.exp(scores - scores.max())
        own_support = self.agreement[np.ix_(candidates, candidates)] @ (belief / belief.sum())
        per_word = np.exp(scores / [text.count(" ") + 2 for text in texts])
        share = selection.decoder_share
        total = (1 - share) * self.support(selection)[candidates] + share * own_support
        return candidates[int((total + selection.fluency * per_word).round(5).argmax())]

    def _weights(self, selection: Selection) -> Floats:
        weights = np.exp(selection.sharpness * (self.similarities - self.similarities[0]))
        return np.asarray(weights / weights.sum())
