"""Stage 5: one caption for each tile, its confidence, and the example that guided it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from rsic_batch.choices import Decoder
from rsic_batch.inference.candidates import Candidates
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.generate import Generation
from rsic_batch.inference.heads import Predictions
from rsic_batch.inference.info import Calibration, Selection
from rsic_batch.inference.retrieve import RetrievalResult
from rsic_batch.inference.stage import Floats, Stage, timed
from rsic_batch.retrieval.gallery import Gallery


class Evidence(NamedTuple):
    """The first four stages' results for a batch of tiles."""

    embeddings: Floats
    predicted: Predictions
    retrieved: Sequence[RetrievalResult]
    generated: Sequence[Generation]


class Choice(NamedTuple):
    """For one tile."""

    caption: str
    row: int  # of the guiding example, in the gallery
    similarity: float  # to that example
    features: tuple[float, ...]  # what `confidence` is a logistic regression on


class Reranker(Stage):
    def __init__(self, gallery: Gallery, selection: Selection, calibration: Calibration) -> None:
        self._gallery, self.selection, self._calibration = gallery, selection, calibration

    @timed
    def __call__(self, evidence: Evidence, decoder: Decoder) -> Captions:
        choices, heads = self.choose(evidence, decoder), evidence.predicted.columns()
        bias, *weights = self._calibration.confidence
        odds = bias + (np.array([choice.features for choice in choices], np.float32) * weights).sum(
            1
        )
        nearest = np.array([each.nearest_similarity for each in evidence.retrieved], np.float32)
        heads["unfamiliar"] = heads["unfamiliar"] | (nearest < self._calibration.least_similarity)
        generated = zip(choices, evidence.generated, strict=True)
        return Captions(
            caption=[choice.caption for choice in choices],
            confidence=np.array(expit(odds) * expit(-evidence.predicted.outliers.odds), np.float32),
            neighbour_id=[self._gallery.ids[choice.row] for choice in choices],
            neighbour_caption=[self._gallery.captions[choice.row][0] for choice in choices],
            similarity=np.array([choice.similarity for choice in choices], np.float32),
            embedding=evidence.embeddings.astype(np.float16),
            from_decoder=np.array([choice.caption in own.written for choice, own in generated]),
            **heads,
        )

    def choose(self, evidence: Evidence, decoder: Decoder) -> list[Choice]:
        choices = []
        chances = evidence.predicted.classes.probabilities
        for retrieved, generation, chance in zip(*evidence[2:], chances, strict=True):
            candidates = retrieved.candidates.extended(generation.written)
            if decoder == "beam":
                caption = next(iter(generation.written))
            # The decoder never saw what a user added, so it is not asked about those examples.
            elif decoder == "retrieval" or retrieved.by_user:
                caption = candidates.shortlist(self.selection)[0]
            else:
                caption = self._least_risk(candidates, generation)
            support = candidates.support(self.selection)[candidates.texts.index(caption)]
            rank = candidates.strongest_supporter(caption, self.selection)
            features = support, retrieved.nearest_similarity, chance
            choices.append(
                Choice(caption, candidates.rows[rank], candidates.similarities[rank], features)
            )
        return choices

    def _least_risk(self, candidates: Candidates, generation: Generation) -> str:
        """The sentence that agrees best with the neighbours' captions and the decoder's own."""
        rule, sentences = self.selection, generation.written | generation.scored
        texts, scores = list(sentences), np.array(list(sentences.values()))
        places = list(map(candidates.texts.index, texts))
        belief = np.exp(scores - scores.max())
        own_support = candidates.agreement[np.ix_(places, places)] @ (belief / belief.sum())
        per_word = np.exp(scores / [text.count(" ") + 2 for text in texts])
        support = candidates.support(rule)[places]
        total = (1 - rule.decoder_share) * support + rule.decoder_share * own_support
        return texts[(total + rule.fluency * per_word).round(5).argmax()]
