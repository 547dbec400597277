"""A tile's class, and which of the gallery's examples vote on its caption."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rsic_batch.datasets.example import dataset_of
from rsic_batch.inference.ballot import Ballot, Floats
from rsic_batch.inference.info import Selection
from rsic_batch.inference.probe import Probe
from rsic_batch.retrieval.consensus import Agreement
from rsic_batch.retrieval.gallery import Gallery

Rows = NDArray[np.int64]

SEARCHED_PER_VOTER = 2  # since neighbours of other classes and datasets do not vote
_HEAD_START_PER_NAT, _MOST_HEAD_START = 0.06, 0.1


class Electorate:
    def __init__(self, gallery: Gallery, classes: Sequence[str], probe: Probe) -> None:
        self._gallery, self._names, self._probe = gallery, classes, probe
        self._agreement = Agreement(gallery.captions)
        self._classes = np.array(gallery.classes, object)
        self._unclassed = np.array([name is None for name in gallery.classes])
        self._added = np.array(gallery.authors) == "user"
        _, self._datasets, sizes = np.unique(
            [dataset_of(id) for id in gallery.ids], return_inverse=True, return_counts=True
        )
        # A small dataset's examples lie further apart, so its nearest is seldom the nearest of all.
        lead = _HEAD_START_PER_NAT * np.log(sizes.max() / sizes)
        self._head_starts = lead.clip(max=_MOST_HEAD_START)[self._datasets]
        self._members = cache(self._members_of)

    def classify(self, embeddings: Floats) -> tuple[list[str | None], Floats]:
        """Each tile's class, and its probability."""
        if not self._names:
            return [None] * len(embeddings), np.ones(len(embeddings), np.float32)
        likeliest, chances = self._probe.classify(embeddings)
        return [self._names[index] for index in likeliest], chances

    def ballot(
        self,
        embedding: Floats,
        name: str | None,
        rows: Rows,
        similarities: Floats,
        rule: Selection,
        barred: str | None = None,
    ) -> Ballot:
        """Of a tile with these neighbours. Examples whose digest is `barred` are not fetched."""
        gallery, nearest = self._gallery, rows[0]
        if name and gallery.classes[nearest] not in (name, None) and not self._added[nearest]:
            members, vectors, digests = self._members(name)
            nearness = np.einsum("re,e->r", vectors, embedding)
            order = np.argsort(-nearness, kind="stable")
            if len(order := order[digests[order] != barred]):
                rows, similarities = members[order], nearness[order]
        voters = self._voters(rows, similarities, name)[: rule.neighbours]
        retrieved, by_user = gallery.captions_of(rows[voters]), bool(self._added[rows[0]])
        return Ballot.of(
            retrieved, similarities[voters], self._agreement, by_user, gallery.captions[nearest]
        )

    def _voters(self, rows: Rows, similarities: Floats, name: str | None) -> Rows:
        """Ranks among `rows`: if the nearest is a user's example, those; else the tile's class.

        In a mixed vote, a few examples that all say the same would outvote many varied ones.
        """
        (ranks,) = np.nonzero(self._added[rows] == self._added[rows[0]])
        if self._added[rows[0]]:
            return ranks
        of_class = (self._classes[rows[ranks]] == name) | self._unclassed[rows[ranks]]
        ranks = ranks[of_class] if of_class.any() else ranks
        # Datasets word one class differently, which would split the vote.
        datasets = self._datasets[rows[ranks]]
        leader = (similarities[ranks] + self._head_starts[rows[ranks]]).argmax()
        return np.asarray(ranks[datasets == datasets[leader]])

    def _members_of(self, name: str) -> tuple[Rows, Floats, NDArray[np.object_]]:
        rows = np.flatnonzero(self._classes == name)
        digests = np.array([self._gallery.digests[row] for row in rows], object)
        return rows, self._gallery.embeddings[rows].astype(np.float32), digests
