"""Stage 3: the gallery's examples that a tile is captioned from."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsic_batch.datasets.example import dataset_of
from rsic_batch.inference.candidates import Candidates
from rsic_batch.inference.info import Selection
from rsic_batch.inference.plans import Plan
from rsic_batch.inference.stage import Floats, Rows, Stage, timed
from rsic_batch.models.spec import PromptKind
from rsic_batch.retrieval.consensus import Agreement
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import VectorIndex

_SEARCHED_PER_NEIGHBOUR = 2  # since those of other classes and datasets are left out
_MOST_OF_A_CLASS = 1024


class Query(NamedTuple):
    """What is known of a tile besides its embedding."""

    scene_class: str | None
    plan: Plan | None = None
    coarse: bool = False
    digest: str = ""  # of a training image, which must retrieve neither itself nor a copy


class _Found(NamedTuple):
    """Examples for one tile, nearest first."""

    similarities: Floats
    rows: Rows

    def only(self, kept: NDArray[np.bool_] | slice) -> "_Found":
        return _Found(self.similarities[kept], self.rows[kept])


class RetrievalResult(NamedTuple):
    """For one tile."""

    candidates: Candidates
    shortlist: list[str]  # the best of them
    prompt: list[str]  # the captions that the language model is shown
    plan: Plan | None  # that the candidates were checked against
    decided: bool  # whether `fusion` takes the best candidate, whatever the decoder would write
    nearest_similarity: float  # to any example at the tile's scale


class Retriever(Stage):
    """`index` holds the gallery's embeddings, so `gallery` need not."""

    def __init__(
        self, gallery: Gallery, index: VectorIndex, prompt: PromptKind, selection: Selection
    ) -> None:
        self._gallery, self._index, self._prompt, self.selection = gallery, index, prompt, selection
        authors = np.array(gallery.authors)
        self._added, self._tuning = authors == "user", authors == "tuning"
        self._usable = authors != "correction"  # Those act through `Lessons` alone.
        self._agreement = Agreement(gallery.captions_of(np.flatnonzero(self._usable)))
        self._classes = np.array(gallery.classes, object)
        self._unclassed = np.array([name is None for name in gallery.classes])
        self._digests, self._coarse = np.array(gallery.digests), np.array(gallery.coarse)
        _, self._datasets = np.unique(list(map(dataset_of, gallery.ids)), return_inverse=True)
        self._copies = int(np.unique_counts(self._digests).counts.max())

    @timed
    def __call__(self, embeddings: Floats, queries: Sequence[Query]) -> list[RetrievalResult]:
        count = _SEARCHED_PER_NEIGHBOUR * self.selection.neighbours
        nearest: dict[int, _Found] = {}
        for coarse in {query.coarse for query in queries}:
            tiles = [tile for tile, query in enumerate(queries) if query.coarse == coarse]
            alike = ((self._coarse == coarse) | self._tuning) & self._usable
            allowed = alike if alike.any() else self._usable
            nearest |= self._search(embeddings, queries, tiles, count, allowed)

        astray = defaultdict(list)
        for tile, found in nearest.items():
            if self._is_astray(queries[tile], found.rows[0]):
                astray[queries[tile].scene_class].append(tile)
        of_class: dict[int, _Found] = {}
        for name, tiles in astray.items():
            allowed = (self._classes == name) & self._usable
            of_class |= self._search(embeddings, queries, tiles, _MOST_OF_A_CLASS, allowed)
        return [
            self._result(query, of_class.get(tile, nearest[tile]), nearest[tile])
            for tile, query in enumerate(queries)
        ]

    def _search(
        self,
        embeddings: Floats,
        queries: Sequence[Query],
        tiles: list[int],
        count: int,
        allowed: NDArray[np.bool_],
    ) -> dict[int, _Found]:
        k = count + self._copies * bool(queries[0].digest)
        if allowed.all():
            neighbours = self._index.search(embeddings[tiles], k)
        else:
            neighbours = self._index.search_among(embeddings[tiles], k, allowed)
        results = {}
        for tile, found in zip(tiles, map(_Found, *neighbours), strict=True):
            digest = queries[tile].digest
            others = found.only(self._digests[found.rows] != digest) if digest else found
            results[tile] = (others if len(others.rows) else found).only(slice(count))
        return results

    def _is_astray(self, query: Query, nearest: int) -> bool:
        """Whether the tile's class must be searched, since its nearest example is of another."""
        name = query.scene_class
        if query.plan or not name or self._classes[nearest] == name:
            return False
        return not (self._unclassed[nearest] or self._added[nearest])

    def _result(self, query: Query, found: _Found, nearest: _Found) -> RetrievalResult:
        # The tagger never saw fine-tuning's examples, so it cannot check their captions.
        if query.plan and not self._tuning[nearest.rows[0]]:
            return self._by_plan(found.only(~self._tuning[found.rows]), query.plan, nearest)
        return self._by_consensus(self._consistent(found, query.scene_class), nearest)

    def _by_plan(self, found: _Found, plan: Plan, nearest: _Found) -> RetrievalResult:
        found = found.only(slice(self.selection.neighbours))
        captions = self._gallery.captions_of(found.rows)
        ranks = [rank for rank, each in enumerate(captions) for _ in each]
        best = plan.best_of([text for each in captions for text in each])
        rank, text = (ranks[best[0]], best[1]) if best else (0, plan.fallback)
        decided = bool(best and plan.is_met_by(text))
        similarity, row = found.only(slice(rank, rank + 1))
        candidates, prompt = (
            Candidates.of([[text]], row, similarity, self._agreement),
            plan.prompt(text, self._prompt),
        )
        return RetrievalResult(candidates, [text], [prompt], plan, decided, nearest.similarities[0])

    def _by_consensus(self, found: _Found, nearest: _Found) -> RetrievalResult:
        similarities, rows = found.only(slice(self.selection.neighbours))
        captions = self._gallery.captions_of(rows)
        candidates = Candidates.of(captions, rows, similarities, self._agreement)
        shortlist = candidates.shortlist(self.selection)
        prompt = (
            self._gallery.captions[nearest.rows[0]] if self._prompt == "nearest" else shortlist[:1]
        )
        # The decoder never saw what a user added, so it is not asked about those examples.
        decided = bool(self._added[rows[0]])
        return RetrievalResult(
            candidates, shortlist, prompt, None, decided, nearest.similarities[0]
        )

    def _consistent(self, found: _Found, name: str | None) -> _Found:
        """If the nearest is a user's example, those; else the tile's class, in one dataset.

        In a mixed consensus, a few examples that all say the same would outweigh many varied
        ones, and two datasets' words for one class would split it.
        """
        first = found.rows[0]
        found = found.only(self._added[found.rows] == self._added[first])
        if self._added[first]:
            return found
        if self._tuning[first]:
            return found.only(self._tuning[found.rows])
        of_class = (self._classes[found.rows] == name) | self._unclassed[found.rows]
        found = found.only(of_class) if of_class.any() else found
        return found.only(self._datasets[found.rows] == self._datasets[found.rows[0]])
