"""One tile's candidate captions, and the vote among them (minimum Bayes risk under CIDEr)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rsic_batch.choices import Decoder
from rsic_batch.inference.info import Selection
from rsic_batch.retrieval.consensus import Agreement
from rsic_batch.retrieval.gallery import Gallery

Floats = NDArray[np.float32]


@dataclass
class Ballot:
    texts: list[str]  # the decoder's hypotheses, best first, then the other retrieved captions
    written: int  # how many of them are hypotheses
    agreement: Floats  # [texts, texts]
    votes: Floats  # [neighbours, texts] each neighbour's one vote, split among its captions
    similarities: Floats  # [neighbours]
    by_user: bool
    log_probabilities: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        hypotheses: dict[str, float],
        neighbours: NDArray[np.int64],
        similarities: Floats,
        scene_class: str | None,
        gallery: Gallery,
        agreement: Agreement,
    ) -> "Ballot":
        voters = _voters(neighbours, scene_class, gallery)
        neighbours, similarities = neighbours[voters], similarities[voters]
        retrieved = gallery.captions_of(neighbours)
        texts = list(dict.fromkeys([*hypotheses, *(text for each in retrieved for text in each)]))
        columns = {text: column for column, text in enumerate(texts)}
        votes = np.zeros((len(retrieved), len(texts)), np.float32)
        for row, captions in zip(votes, retrieved, strict=True):
            for text in captions:
                row[columns[text]] += 1 / len(captions)
        by_user = gallery.authors[neighbours[0]] == "user"
        matrix = agreement.among(texts)
        return cls(texts, len(hypotheses), matrix, votes, similarities, by_user, dict(hypotheses))

    def support(self, selection: Selection) -> Floats:
        """Each text's expected agreement with the neighbours' captions."""
        return np.asarray(self.agreement @ (self._weights(selection) @ self.votes))

    def shortlist(self, selection: Selection) -> list[int]:
        """The retrieved captions with most support, best first."""
        # Rounded, so that captions which tie are ordered by rank and not by float noise.
        support = np.where(self.votes.any(0), self.support(selection).round(5), -1)
        best = np.argsort(-support, kind="stable")[: selection.shortlist]
        return [int(index) for index in best if support[index] >= 0]

    def unscored(self, selection: Selection) -> list[str]:
        """What the decoder must still score before a `fusion` vote."""
        return [self.texts[i] for i in self.shortlist(selection) if i >= self.written]

    def winner(self, decoder: Decoder, selection: Selection) -> int:
        if decoder == "beam":
            return 0
        shortlist = self.shortlist(selection)
        # The decoder never saw what a user added, so it has no say among those examples.
        if decoder == "retrieval" or self.by_user:
            return shortlist[0]
        candidates = sorted({*range(self.written), *shortlist})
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


def _voters(neighbours: NDArray[np.int64], scene_class: str | None, gallery: Gallery) -> list[int]:
    """Which neighbours vote: if the nearest is a user's example, those; else the tile's class.

    In a mixed vote, a few examples that all say the same would outvote the varied captions of many.
    """
    added = [gallery.authors[row] == "user" for row in neighbours]
    alike = [rank for rank, is_added in enumerate(added) if is_added == added[0]]
    of_class = [rank for rank in alike if gallery.classes[neighbours[rank]] in (scene_class, None)]
    return alike if added[0] else of_class or alike
