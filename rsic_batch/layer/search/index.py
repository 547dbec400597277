"""An open layer that answers searches."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rsic_batch.errors import InputError
from rsic_batch.layer.gaps import find_gaps
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.search.catalogue import Catalogue, Rows
from rsic_batch.layer.search.filters import Filters
from rsic_batch.layer.search.hits import Hits, explain
from rsic_batch.layer.search.ranking import SCORE_STEP, Ranking, TextRanker
from rsic_batch.layer.search.segments import current_segments
from rsic_batch.layer.search.store import index_folder

if TYPE_CHECKING:
    from rsic_batch.layer.search.similarity import Compressor, SimilarityIndex

_NO_FILTERS = Filters()


class SearchIndex:
    """A snapshot of the layer when it was opened. What a search needs is loaded on first use."""

    def __init__(self, layer: Layer, compress: "Compressor | None" = None) -> None:
        self.layer = layer
        self.tiles = Catalogue(current_segments(layer))
        indexed = {name for segment in self.tiles.segments for name in segment.stamps}
        self.gaps = find_gaps(layer, layer.files.keys() - indexed)
        self._compress = compress

    @cached_property
    def ranker(self) -> TextRanker:
        vector_file = index_folder(self.layer) / "texts.npz"
        return TextRanker(self.tiles.descriptions, self.layer.manifest.model, vector_file)

    @cached_property
    def _similarity(self) -> "SimilarityIndex":
        # Text search needs no FAISS.
        from rsic_batch.layer.search.similarity import SimilarityIndex

        return SimilarityIndex(self.tiles, self._compress)

    def search(
        self,
        text: str | None = None,
        like: str | None = None,
        filters: Filters = _NO_FILTERS,
        k: int | None = 10,
    ) -> Hits:
        """The best `k` tiles, or all if None. With `like`, `text` is one more filter."""
        if k is not None and k < 1:
            raise InputError(f"-k {k} must be 1 or more.")
        k = k or len(self.tiles)
        self._check_classes(filters)
        ranking = None if text is None else self.ranker.rank(text)
        scores = self._scores(ranking)
        if like is None:
            rows, row_scores = self._best_described(scores, filters, k)
        else:
            allowed = self._allowed(scores, filters) if filters or ranking else None
            example = self.row_of(like)
            rows, row_scores = self._similarity.nearest(example, k, allowed)
        score = pa.array(row_scores.astype(np.float64).round(4))
        table = self.tiles.take(rows).append_column("score", score)
        table = table.replace_schema_metadata(self.layer.provenance)
        notes = explain(text, ranking, found=len(rows) > 0, filtered=bool(filters)), self.gaps.note
        return Hits(table, "\n".join(filter(None, notes)) or None)

    def matching(self, text: str | None, filters: Filters) -> NDArray[np.bool_]:
        """For each tile, whether it is a hit."""
        return self._allowed(
            self._scores(None if text is None else self.ranker.rank(text)), filters
        )

    def _scores(self, ranking: Ranking | None) -> NDArray[np.float32]:
        return ranking.scores if ranking else np.ones(len(self.tiles.descriptions), np.float32)

    def _allowed(self, scores: NDArray[np.float32], filters: Filters) -> NDArray[np.bool_]:
        return filters.apply(self.tiles, (scores > 0)[self.tiles.description_numbers])

    def _best_described(
        self, scores: NDArray[np.float32], filters: Filters, k: int
    ) -> tuple[Rows, NDArray[np.float32]]:
        tiles = self.tiles
        if filters:
            rows = np.flatnonzero(self._allowed(scores, filters))
            row_scores = scores[tiles.description_numbers[rows]]
        else:
            # Runs are sorted, so the winners are among the first k rows of the k best runs.
            run_scores = scores[tiles.run_descriptions]
            runs = np.flatnonzero(run_scores)
            runs = np.sort(runs[self._best(tiles.run_starts[runs], run_scores[runs], k)])
            lengths = np.minimum(tiles.run_lengths[runs], k)
            shifts = tiles.run_starts[runs] - (lengths.cumsum() - lengths)
            rows = np.repeat(shifts, lengths) + np.arange(lengths.sum())
            row_scores = np.repeat(run_scores[runs], lengths)
        best = self._best(rows, row_scores, k)
        return rows[best], row_scores[best]

    def _best(self, rows: Rows, scores: NDArray[np.float32], k: int) -> Rows:
        """The places of the best k: familiar first, then by score, then by confidence."""
        steps = np.round(scores.astype(np.float64) / SCORE_STEP)
        cost = 100 * self.tiles.unfamiliar[rows] - 2 * steps - self.tiles.confidence[rows]
        cutoff = np.partition(cost, k - 1)[k - 1] if k < len(cost) else np.inf
        places = np.flatnonzero(cost <= cutoff)
        return places[np.argsort(cost[places], kind="stable")[:k]]

    def row_of(self, tile_id: str) -> int:
        for segment, first_row in zip(self.tiles.segments, self.tiles.first_rows, strict=False):
            if (row := segment.row_of(tile_id)) is not None:
                return int(first_row + row)
        raise InputError(
            f"{self.layer.location} has no tile {tile_id}. "
            "Give --like a tile_id from a search of this layer."
        )

    def _check_classes(self, filters: Filters) -> None:
        names = sorted({*self.tiles.classes, *self.layer.manifest.model.classes} - {""})
        for name in filters.classes:
            if name.casefold() not in map(str.casefold, names):
                raise InputError(
                    f'{self.layer.location} has no class "{name}". '
                    f"Its classes: {', '.join(names) or 'none'}."
                )
