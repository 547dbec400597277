"""An open layer that answers searches."""

from collections.abc import Iterable
from dataclasses import replace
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
from rsic_batch.layer.search.query import rank_query
from rsic_batch.layer.search.ranking import Ranking, TextRanker
from rsic_batch.layer.search.segments import current_segments
from rsic_batch.layer.search.store import index_folder
from rsic_batch.layer.search.tag_ranking import TagRanker

if TYPE_CHECKING:
    from rsic_batch.layer.search.similarity import Compressor, SimilarityIndex

_NO_FILTERS = Filters()
_SCORE_STEPS = 1000  # Scores closer than one of these are equal.


class SearchIndex:
    """A snapshot of the layer when it was opened. What a search needs is loaded on first use."""

    def __init__(self, layer: Layer, compress: "Compressor | None" = None) -> None:
        self.layer = layer
        self.tiles = Catalogue(current_segments(layer))
        indexed = {name for segment in self.tiles.segments for name in segment.stamps}
        self.gaps = find_gaps(layer, layer.files.keys() - indexed)
        self._compress = compress

    @cached_property
    def ranker(self) -> TextRanker | TagRanker:
        model, vector_file = self.layer.manifest.model, index_folder(self.layer) / "texts.npz"
        if model.lexicon:
            return TagRanker(self.tiles, model, vector_file)
        return TextRanker(self.tiles.descriptions, model, vector_file)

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
        filters = self._checked(filters)
        ranking = None if text is None else rank_query(text, self.ranker.rank)
        if like is None:
            rows, row_scores = self._best_matches(ranking, filters, k)
        else:
            allowed = self._allowed(ranking, filters) if filters or ranking else None
            rows, row_scores = self._similarity.nearest(self.row_of(like), k, allowed)
        score = pa.array(row_scores.astype(np.float64).round(4))
        table = self.tiles.take(rows).append_column("score", score)
        table = table.replace_schema_metadata(self.layer.provenance)
        notes = explain(text, ranking, found=len(rows) > 0, filtered=bool(filters)), self.gaps.note
        return Hits(table, "\n".join(filter(None, notes)) or None)

    def matching(self, text: str | None, filters: Filters) -> NDArray[np.bool_]:
        """For each tile, whether it is a hit."""
        ranking = None if text is None else rank_query(text, self.ranker.rank)
        return self._allowed(ranking, filters)

    def _tile_scores(self, ranking: Ranking | None) -> NDArray[np.float32]:
        if ranking is None:
            return np.ones(len(self.tiles), np.float32)
        return ranking.scores if ranking.by_tile else ranking.scores[self.tiles.description_numbers]

    def _allowed(self, ranking: Ranking | None, filters: Filters) -> NDArray[np.bool_]:
        return filters.apply(self.tiles, self._tile_scores(ranking) > 0)

    def _best_matches(
        self, ranking: Ranking | None, filters: Filters, k: int
    ) -> tuple[Rows, NDArray[np.float32]]:
        tiles = self.tiles
        if ranking and not (ranking.by_tile or filters):
            # Runs are sorted, so the winners are among the first k rows of the k best runs.
            run_scores = ranking.scores[tiles.run_descriptions]
            runs = np.flatnonzero(run_scores)
            runs = np.sort(runs[self._best(tiles.run_starts[runs], run_scores[runs], k)])
            lengths = np.minimum(tiles.run_lengths[runs], k)
            shifts = tiles.run_starts[runs] - (lengths.cumsum() - lengths)
            rows = np.repeat(shifts, lengths) + np.arange(lengths.sum())
            scores = np.repeat(run_scores[runs], lengths)
        else:
            # A tile that lacks a tag scores 0, so the tags need no second pass as filters.
            scores = np.min(
                [self._tile_scores(ranking), *map(tiles.chance_of, filters.tags)], axis=0
            )
            rows = np.flatnonzero(replace(filters, tags=()).apply(tiles, scores > 0))
            scores = scores[rows]
        best = self._best(rows, scores, k)
        return rows[best], scores[best]

    def _best(self, rows: Rows, scores: NDArray[np.float32], k: int) -> Rows:
        """The places of the best k: familiar first, then by score, then by confidence."""
        steps = np.round(scores.astype(np.float64) * _SCORE_STEPS)
        cost = (
            4 * _SCORE_STEPS * self.tiles.unfamiliar[rows] - 2 * steps - self.tiles.confidence[rows]
        )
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

    def _checked(self, filters: Filters) -> Filters:
        """With its tags spelt as the layer spells them. Refuses a class or a tag that it lacks."""
        model = self.layer.manifest.model

        def spelt(name: str, kind: str, kinds: str, known: Iterable[str]) -> str:
            names = {each.casefold(): each for each in sorted(known) if each}
            if name.casefold() not in names:
                raise InputError(
                    f'{self.layer.location} has no {kind} "{name}". '
                    f"Its {kinds}: {', '.join(names.values()) or 'none'}."
                )
            return names[name.casefold()]

        for name in filters.classes:
            spelt(name, "class", "classes", [*self.tiles.classes, *model.classes])
        return replace(
            filters, tags=[spelt(tag, "tag", "tags", model.tags) for tag in filters.tags]
        )
