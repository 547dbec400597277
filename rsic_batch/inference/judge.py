"""Everything between the networks' outputs and a row: retrieval, the vote, class and confidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsic_batch.choices import Decoder
from rsic_batch.inference.ballot import Ballot, Floats
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.electorate import SEARCHED_PER_VOTER, Electorate
from rsic_batch.inference.folder import PROBE, ModelFolder
from rsic_batch.inference.probe import Probe
from rsic_batch.retrieval.shards import Neighbours, ShardedIndex, VectorIndex

Scorer = Callable[[list[list[str]]], list[dict[str, float]]]


@dataclass(frozen=True)
class Evidence:
    """What the encoder and the gallery say of some tiles, before any word is written."""

    embeddings: Floats
    outlier_odds: Floats
    neighbours: Neighbours
    classes: list[str | None]
    class_probabilities: Floats


class Judge:
    def __init__(self, model: ModelFolder, index: VectorIndex | None = None) -> None:
        self.info = model.info
        self.gallery = model.gallery()
        self._index = index or ShardedIndex.of(self.gallery.embeddings)
        probe = Probe.read(model.path / PROBE)
        self._electorate = Electorate(self.gallery, self.info.classes, probe)

    def gather(self, embeddings: Floats, outlier_odds: Floats) -> Evidence:
        searched = SEARCHED_PER_VOTER * self.info.selection.neighbours
        neighbours = self._index.search(embeddings, searched)
        return Evidence(
            embeddings, outlier_odds, neighbours, *self._electorate.classify(embeddings)
        )

    def ballots(self, evidence: Evidence) -> list[Ballot]:
        """Of retrieved captions alone."""
        similarities, ids = evidence.neighbours
        tiles = zip(evidence.embeddings, evidence.classes, ids, similarities, strict=True)
        return [self._electorate.ballot(*tile, self.info.selection) for tile in tiles]

    def prompts(self, ballots: Sequence[Ballot]) -> list[list[str]]:
        return [
            ballot.prompt(self.info.captioner.prompt, self.info.selection) for ballot in ballots
        ]

    def with_hypotheses(
        self,
        ballots: Sequence[Ballot],
        hypotheses: Sequence[dict[str, float]],
        score: Scorer | None = None,
    ) -> list[Ballot]:
        """`score` is the decoder's opinion of retrieved captions, which only `fusion` needs."""
        pairs = zip(ballots, hypotheses, strict=True)
        ballots = [ballot.with_hypotheses(found) for ballot, found in pairs]
        if score:
            scored = score([ballot.unscored(self.info.selection) for ballot in ballots])
            for ballot, scores in zip(ballots, scored, strict=True):
                ballot.log_probabilities.update(scores)
        return ballots

    def signs(self, evidence: Evidence, ballots: Sequence[Ballot], winners: list[int]) -> Floats:
        """[N, 3] what `confidence` is a logistic regression on."""
        support = [b.support(self.info.selection)[w] for b, w in zip(ballots, winners, strict=True)]
        similarity = evidence.neighbours.similarities[:, 0]
        columns = support, similarity, evidence.class_probabilities
        return np.stack(columns, 1).astype(np.float32)

    def decide(self, evidence: Evidence, ballots: Sequence[Ballot], decoder: Decoder) -> Captions:
        calibration = self.info.calibration
        winners = [ballot.winner(decoder, self.info.selection) for ballot in ballots]
        bias, *weights = calibration.confidence
        odds = bias + (self.signs(evidence, ballots, winners) * weights).sum(1)
        similarity, nearest = evidence.neighbours.similarities[:, 0], evidence.neighbours.ids[:, 0]
        chosen = list(zip(ballots, winners, strict=True))
        return Captions(
            caption=[ballot.texts[winner] for ballot, winner in chosen],
            confidence=_probability(odds) * _probability(-evidence.outlier_odds),
            scene_class=evidence.classes,
            neighbour_id=[self.gallery.ids[row] for row in nearest],
            neighbour_caption=[self.gallery.captions[row][0] for row in nearest],
            similarity=similarity,
            unfamiliar=(similarity < calibration.least_similarity) | (evidence.outlier_odds > 0),
            embedding=evidence.embeddings.astype(np.float16),
            from_decoder=np.array([b.texts[winner] in b.written for b, winner in chosen]),
        )


def _probability(log_odds: NDArray[np.floating]) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2, np.float32)
