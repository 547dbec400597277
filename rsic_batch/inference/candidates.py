"""One tile's candidate captions, and their consensus: minimum Bayes risk under CIDEr."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsic_batch.inference.info import Selection
from rsic_batch.inference.stage import Floats, Rows
from rsic_batch.retrieval.consensus import Agreement


@dataclass(frozen=True)
class Candidates:
    """Captions, and the gallery's examples that they are measured against: the neighbours."""

    texts: list[str]  # the neighbours' captions, nearest first, then any of the decoder's
    shares: Floats  # [neighbours, texts] each text's share of a neighbour's captions
    rows: Rows  # [neighbours] in the gallery
    similarities: Floats  # [neighbours]
    measure: Agreement

    @classmethod
    def of(
        cls, captions: Sequence[Sequence[str]], rows: Rows, similarities: Floats, measure: Agreement
    ) -> "Candidates":
        """`captions` holds each neighbour's, nearest first."""
        texts = list(dict.fromkeys(text for each in captions for text in each))
        columns = {text: column for column, text in enumerate(texts)}
        shares = np.zeros((len(captions), len(texts)), np.float32)
        for row, own in zip(shares, captions, strict=True):
            for text in own:
                row[columns[text]] += 1 / len(own)
        return cls(texts, shares, rows, similarities, measure)

    def extended(self, texts: Iterable[str]) -> "Candidates":
        if new := [text for text in texts if text not in self.texts]:
            shares = np.pad(self.shares, ((0, 0), (0, len(new))))
            return replace(self, texts=self.texts + new, shares=shares)
        return self

    @cached_property
    def agreement(self) -> Floats:
        """[texts, texts]"""
        return self.measure.among(self.texts)

    @cached_property
    def coverage(self) -> Floats:
        """[texts, neighbours]"""
        return self.measure.coverage(self.texts, self.shares.T > 0)

    def support(self, selection: Selection) -> Floats:
        """Each text's expected agreement with the neighbours' captions."""
        weights = self._weights(selection)
        support = self.agreement @ (weights @ self.shares)
        if selection.caution:
            support += selection.caution * (self.coverage @ weights)
        return np.asarray(support)

    def shortlist(self, selection: Selection) -> list[str]:
        """The neighbours' captions with most support, best first."""
        # Rounded, so that captions which tie are ordered by rank and not by float noise.
        support = np.where(self.shares.any(0), self.support(selection).round(5), -1)
        best = np.argsort(-support, kind="stable")[: selection.shortlist]
        return [self.texts[index] for index in best if support[index] >= 0]

    def strongest_supporter(self, text: str, selection: Selection) -> int:
        """The rank of the neighbour that adds most to this text's support."""
        added = self._weights(selection) * (self.shares @ self.agreement[self.texts.index(text)])
        return int(added.round(5).argmax())

    def _weights(self, selection: Selection) -> Floats:
        weights = np.exp(selection.sharpness * (self.similarities - self.similarities[0]))
        return np.asarray(weights / weights.sum())
