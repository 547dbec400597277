"""Stage 5: one caption for each tile, its confidence, and the example that guided it."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from rsic_batch.choices import Decoder
from rsic_batch.inference.candidates import Candidates
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.generate import Generation
from rsic_batch.inference.heads import Predictions
from rsic_batch.inference.info import Calibration, Selection
from rsic_batch.inference.plans import Plan
from rsic_batch.inference.retrieve import RetrievalResult
from rsic_batch.inference.stage import Floats, Stage, timed
from rsic_batch.retrieval.gallery import Gallery

_PER_NAT = 0.02  # of the decoder's score, in a plan's merit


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
        self._is_tuned = "tuning" in gallery.authors

    @timed
    def __call__(self, evidence: Evidence, decoder: Decoder) -> Captions:
        gallery, calibration = self._gallery, self._calibration
        choices = self.choose(evidence, decoder)
        fits = np.array([calibration.confidence, calibration.checked_confidence])
        weights = fits[[int(bool(each.plan)) for each in evidence.retrieved]]
        odds = (weights * [(1, *choice.features) for choice in choices]).sum(1)
        nearest = np.array([each.nearest_similarity for each in evidence.retrieved])
        heads = (self._tuned(evidence, choices) if self._is_tuned else evidence.predicted).columns()
        heads["unfamiliar"] = heads["unfamiliar"] | (nearest < calibration.least_similarity)
        generated = zip(choices, evidence.generated, strict=True)
        return Captions(
            caption=[choice.caption for choice in choices],
            confidence=(expit(odds) * expit(-evidence.predicted.outliers.odds)).astype(np.float32),
            neighbour_id=[gallery.ids[choice.row] for choice in choices],
            neighbour_caption=[gallery.captions[choice.row][0] for choice in choices],
            similarity=np.array([choice.similarity for choice in choices], np.float32),
            embedding=evidence.embeddings.astype(np.float16),
            from_decoder=np.array([choice.caption in own.written for choice, own in generated]),
            **heads,
        )

    def _tuned(self, evidence: Evidence, choices: Sequence[Choice]) -> Predictions:
        """A tile that is captioned from fine-tuning's examples has their class too."""
        classes = evidence.predicted.classes
        names = [
            name if retrieved.plan else self._gallery.classes[choice.row] or name
            for name, retrieved, choice in zip(
                classes.names, evidence.retrieved, choices, strict=True
            )
        ]
        return evidence.predicted._replace(classes=classes._replace(names=names))

    def choose(self, evidence: Evidence, decoder: Decoder) -> list[Choice]:
        chances = evidence.predicted.classes.probabilities
        tiles = zip(evidence.retrieved, evidence.generated, chances, strict=True)
        return [
            _by_plan(retrieved, retrieved.plan, generation, decoder)
            if retrieved.plan
            else self._by_consensus(retrieved, generation, decoder, chance)
            for retrieved, generation, chance in tiles
        ]

    def _by_consensus(
        self, retrieved: RetrievalResult, generation: Generation, decoder: Decoder, chance: float
    ) -> Choice:
        """`chance` is that of the tile's class."""
        candidates = retrieved.candidates.extended(generation.written)
        if decoder == "beam" and generation.written:
            caption = next(iter(generation.written))
        elif decoder != "fusion" or retrieved.decided:
            caption = candidates.shortlist(self.selection)[0]
        else:
            caption = self._least_risk(candidates, generation)
        support = candidates.support(self.selection)[candidates.texts.index(caption)]
        rank = candidates.strongest_supporter(caption, self.selection)
        features = support, retrieved.nearest_similarity, chance
        return Choice(caption, candidates.rows[rank], candidates.similarities[rank], features)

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


def _by_plan(
    retrieved: RetrievalResult, plan: Plan, generation: Generation, decoder: Decoder
) -> Choice:
    """The example is the one whose checked caption was chosen, or else prompted the decoder."""
    (caption,), best = retrieved.shortlist, max(generation.written.values(), default=0)
    merits = {
        text: plan.merit(text) + _PER_NAT * (score - best)
        for text, score in generation.written.items()
    }
    passed = [text for text, merit in merits.items() if merit > -inf]
    if decoder == "beam" and passed:
        caption = passed[0]
    elif not retrieved.decided:
        caption = max([*passed, caption], key=lambda text: merits.get(text, plan.merit(text)))
    (row,), (similarity,) = retrieved.candidates.rows, retrieved.candidates.similarities
    return Choice(caption, row, similarity, (*plan.chances(caption), retrieved.nearest_similarity))
