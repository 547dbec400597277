"""Stage 3: the gallery's examples that a tile is captioned from."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsic_batch.datasets.example import dataset_of
from rsic_batch.inference.candidates import Candidates
from rsic_batch.inference.heads import Classes
from rsic_batch.inference.info import Selection
from rsic_batch.inference.stage import Floats, Rows, Stage, timed
from rsic_batch.models.spec import PromptKind
from rsic_batch.retrieval.consensus import Agreement
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import VectorIndex

_SEARCHED_PER_NEIGHBOUR = 2  # since those of other classes and datasets are left out
_MOST_OF_A_CLASS = 1024
_BIAS_PER_NAT, _MOST_BIAS = 0.06, 0.1


class RetrievalResult(NamedTuple):
    """For one tile."""

    candidates: Candidates
    shortlist: list[str]  # the best of them
    prompt: list[str]  # the captions that the language model is shown
    by_user: bool  # whether the neighbours are examples that a user added
    nearest_similarity: float  # to any example at all


class Retriever(Stage):
    """`index` holds the gallery's embeddings, so `gallery` need not."""

    def __init__(
        self, gallery: Gallery, index: VectorIndex, prompt: PromptKind, selection: Selection
    ) -> None:
        self._gallery, self._index, self._prompt, self.selection = gallery, index, prompt, selection
        self._agreement = Agreement(gallery.captions)
        self._classes = np.array(gallery.classes, object)
        self._unclassed = np.array([name is None for name in gallery.classes])
        self._added = np.array(gallery.authors) == "user"
        self._digests = np.array(gallery.digests)
        _, self._datasets, sizes = np.unique(
            [dataset_of(id) for id in gallery.ids], return_inverse=True, return_counts=True
        )
        # A small dataset's examples lie further apart, so its nearest is seldom the nearest of all.
        bias = _BIAS_PER_NAT * np.log(sizes.max() / sizes)
        self._biases = bias.clip(max=_MOST_BIAS)[self._datasets]

    @timed
    def __call__(
        self, embeddings: Floats, classes: Classes, barred: Sequence[str] | None = None
    ) -> list[RetrievalResult]:
        """`barred` is each tile's own digest: in training, an image must not retrieve itself."""
        searched = _SEARCHED_PER_NEIGHBOUR * self.selection.neighbours
        copies = int(np.unique_counts(self._digests).counts.max()) if barred else 0

        def others(tile: int, similarities: Floats, rows: Rows) -> tuple[Floats, Rows]:
            kept = self._digests[rows] != barred[tile] if barred else slice(None)
            return similarities[kept], rows[kept]

        nearest, astray = [], defaultdict(list)
        everywhere = self._index.search(embeddings, searched + copies)
        for tile, found in enumerate(zip(*everywhere, strict=True)):
            similarities, rows = others(tile, *found)
            nearest.append((similarities[:searched], rows[:searched]) if len(rows) else found)
            name, row = classes.names[tile], nearest[-1][1][0]
            if name and self._classes[row] not in (name, None) and not self._added[row]:
                astray[name].append(tile)
        # Where the nearest example is of another class, the tile's own class is searched.
        pools = list(nearest)
        for name, tiles in astray.items():
            members = self._index.search_among(
                embeddings[tiles], _MOST_OF_A_CLASS, self._classes == name
            )
            for tile, similarities, rows in zip(tiles, *members, strict=True):
                if len((pool := others(tile, similarities, rows))[1]):
                    pools[tile] = pool
        each = zip(pools, classes.names, nearest, strict=True)
        return [self._result(*pool, name, near[0][0], near[1][0]) for pool, name, near in each]

    def _result(
        self, similarities: Floats, rows: Rows, name: str | None, nearness: float, nearest: int
    ) -> RetrievalResult:
        ranks = self._neighbours(rows, similarities, name)[: self.selection.neighbours]
        captions = self._gallery.captions_of(rows[ranks])
        candidates = Candidates.of(captions, rows[ranks], similarities[ranks], self._agreement)
        shortlist = candidates.shortlist(self.selection)
        prompt = self._gallery.captions[nearest] if self._prompt == "nearest" else shortlist[:1]
        return RetrievalResult(candidates, shortlist, prompt, bool(self._added[rows[0]]), nearness)

    def _neighbours(self, rows: Rows, similarities: Floats, name: str | None) -> Rows:
        """Ranks among `rows`: if the nearest is a user's example, those; else the tile's class.

        In a mixed consensus, a few examples that all say the same would outweigh many varied ones.
        """
        (ranks,) = np.nonzero(self._added[rows] == self._added[rows[0]])
        if self._added[rows[0]]:
            return ranks
        of_class = (self._classes[rows[ranks]] == name) | self._unclassed[rows[ranks]]
        ranks = ranks[of_class] if of_class.any() else ranks
        # Datasets word one class differently, which would split the consensus.
        datasets = self._datasets[rows[ranks]]
        leader = (similarities[ranks] + self._biases[rows[ranks]]).argmax()
        return np.asarray(ranks[datasets == datasets[leader]])
