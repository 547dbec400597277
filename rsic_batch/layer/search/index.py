"""An open layer that answers searches."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from rsic_batch.errors import InputError
from rsic_batch.layer.gaps import find_gaps
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.search.caption_ranking import CaptionRanker
from rsic_batch.layer.search.catalogue import Catalogue, lowest
from rsic_batch.layer.search.example_ranking import rank_examples
from rsic_batch.layer.search.filters import Filters
from rsic_batch.layer.search.hits import Hits, explain
from rsic_batch.layer.search.pixels import Pixels
from rsic_batch.layer.search.postings import LIKELIEST
from rsic_batch.layer.search.query import rank_query
from rsic_batch.layer.search.ranking import Ranking, Rows, Scores, all_of
from rsic_batch.layer.search.segments import current_segments
from rsic_batch.layer.search.similarity import Compressor, SimilarityIndex
from rsic_batch.layer.search.store import index_folder
from rsic_batch.layer.search.tag_words import TagWords
from rsic_batch.layer.search.text_ranking import TextRanker, rank_tag
from rsic_batch.layer.text_map import TEXT_MAP, read_text_map
from rsic_batch.storage import storage_errors

SCANNED_TILES = 50_000  # In a layer of up to so many, every tile is scored.
_NO_FILTERS = Filters()

TileIds = str | Iterable[str] | None


def listed(tile_ids: TileIds) -> list[str]:
    return [tile_ids] if isinstance(tile_ids, str) else [] if tile_ids is None else list(tile_ids)


class SearchIndex:
    """A snapshot of the layer when it was opened. What a search needs is loaded on first use."""

    def __init__(self, layer: Layer, compress: Compressor | None = None) -> None:
        self.layer = layer
        self.tiles = Catalogue(current_segments(layer))
        indexed = {name for segment in self.tiles.segments for name in segment.stamps}
        self.gaps = find_gaps(layer, layer.files.keys() - indexed)
        self._ranker = _once(self._load_ranker)
        self._similarity = _once(partial(SimilarityIndex, self.tiles, compress))

    def search(
        self,
        text: str | None = None,
        like: TileIds = None,
        filters: Filters = _NO_FILTERS,
        k: int | None = 10,
        *,
        unlike: TileIds = None,
        with_examples: bool = False,
    ) -> Hits:
        """The best `k` tiles, or all if None. With `like`, `text` is one more filter.

        The tiles of `like` are left out, unless `with_examples`.
        """
        if k is not None and k < 1:
            raise InputError(f"The number of tiles must be 1 or more, and is {k}.")
        liked = self._rows_of(like)
        ranking = self._ranking(text, liked, self._rows_of(unlike), filters)
        left_out = liked[:0] if with_examples else liked
        rows, found = self._hits(ranking, filters, k and k + len(left_out))
        most = (k or len(rows)) + len(left_out)
        best = (
            lowest(-found.score, most) if len(liked) else self.tiles.best(rows, found.score, most)
        )
        best = best[~np.isin(rows[best], left_out)][:k]

        table = self.tiles.take(rows[best]).replace_schema_metadata(self.layer.provenance)
        table = table.append_column("score", pa.array(found.score[best].astype(float).round(4)))
        table = table.append_column("uncertain", pa.array(found.uncertain[best]))
        reason = explain(text, ranking, len(best) > 0, bool(filters), len(liked) > 0)
        return Hits(table, "\n".join(filter(None, [reason, self.gaps.note])) or None)

    def scores(
        self,
        text: str | None = None,
        like: TileIds = None,
        filters: Filters = _NO_FILTERS,
        *,
        unlike: TileIds = None,
    ) -> Scores:
        """The same search, as an entry for each of `tiles`. The tiles of `like` are hits."""
        ranking = self._ranking(text, self._rows_of(like), self._rows_of(unlike), filters)
        rows, found = self._hits(ranking, filters, None)
        everywhere = Scores(np.zeros(len(self.tiles), np.float32), np.zeros(len(self.tiles), bool))
        everywhere.score[rows], everywhere.uncertain[rows] = found
        return everywhere

    def row_of(self, tile_id: str) -> int:
        for segment, first_row in zip(self.tiles.segments, self.tiles.first_rows, strict=False):
            if (row := segment.row_of(tile_id)) is not None:
                return int(first_row + row)
        raise InputError(
            f"{self.layer.location} has no tile {tile_id}. "
            "Take a tile_id from a search of this layer."
        )

    def _load_ranker(self) -> CaptionRanker | TextRanker:
        model, vector_file = self.layer.manifest.model, index_folder(self.layer) / "texts.npz"
        with storage_errors("read", self.layer.location):
            text_map = read_text_map(self.layer.location, model)
        if model.text_map and not text_map:
            raise InputError(
                f"{self.layer.location / TEXT_MAP} is missing or damaged. Run `rsic caption` on "
                "the layer again: that restores it, and captions nothing twice."
            )
        if not (model.lexicon or text_map):
            return CaptionRanker(self.tiles, model, vector_file)
        pixels = Pixels(text_map, self._similarity) if text_map else None
        return TextRanker(self.tiles, model, TagWords(model, vector_file), pixels)

    def _rows_of(self, tile_ids: TileIds) -> Rows:
        return np.unique(np.array(list(map(self.row_of, listed(tile_ids))), np.int64))

    def _ranking(self, text: str | None, like: Rows, unlike: Rows, filters: Filters) -> Ranking:
        if len(both := np.intersect1d(like, unlike)):
            tile_id = self.tiles.take(both[:1])["tile_id"][0]
            raise InputError(f"The tile {tile_id} is given as both like and unlike.")
        model = self.layer.manifest.model
        self._spelt(filters.classes, "class", "classes", [*self.tiles.classes, *model.classes])
        tags = self._spelt(filters.tags, "tag", "tags", model.tags)
        by_text = [] if text is None else [rank_query(text, lambda p: self._ranker().rank(p))]
        ranking = all_of([*by_text, *(rank_tag(self.tiles, tag) for tag in tags)])
        if not (len(like) or len(unlike)):
            return ranking
        only_alike = len(like) > 0 and text is None
        return rank_examples(ranking, self._similarity(), like, unlike, only_alike)

    def _hits(self, ranking: Ranking, filters: Filters, k: int | None) -> tuple[Rows, Scores]:
        """At least the best `k`, in no order."""

        def among(rows: Rows) -> tuple[Rows, Scores]:
            found = ranking.score(rows)
            hits = np.flatnonzero(found.score)
            return rows[hits], found.at(hits)

        narrowing = replace(filters, tags=())  # The ranking has seen to the tags.
        is_few = k is not None and k <= LIKELIEST and len(self.tiles) > SCANNED_TILES
        if k and is_few and ranking.shortlist and not narrowing:
            rows = np.sort(ranking.shortlist(k))
            rows, found = among(rows[np.diff(rows, prepend=-1) > 0])  # np.unique is slower.
            if len(rows) >= k:  # Only a scan can tell that there are no more.
                return rows, found
        return among(np.flatnonzero(narrowing.apply(self.tiles, np.ones(len(self.tiles), bool))))

    def _spelt(self, names: Sequence[str], kind: str, kinds: str, known: list[str]) -> list[str]:
        """As the layer spells them. Refuses one that it lacks."""
        spellings = {each.casefold(): each for each in sorted(known) if each}
        if lacking := [name for name in names if name.casefold() not in spellings]:
            raise InputError(
                f'{self.layer.location} has no {kind} "{lacking[0]}". '
                f"Its {kinds}: {', '.join(spellings.values()) or 'none'}."
            )
        return [spellings[name.casefold()] for name in names]


def _once[T](make: Callable[[], T]) -> Callable[[], T]:
    """Other threads wait for the first, or each of the viewer's would build the same index."""
    lock, made = threading.Lock(), cache(make)

    def get() -> T:
        with lock:
            return made()

    return get
