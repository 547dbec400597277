"""Searches run in threads of their own, so that a slow one holds up no request."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.search import SearchIndex
from rsic_batch.viewer.query import Query

LISTED_HITS = 60
_KEPT = 8


@dataclass(frozen=True)
class Answer:
    """`shades` has a number for each tile: 0 for no hit, and 1 to 255 across `score_range`."""

    hits: list[dict[str, Any]]
    note: str
    total: int
    score_range: tuple[float, float]
    shades: NDArray[np.uint8]


class Searches:
    """Keeps the latest answers, since every square of the map asks about the same search."""

    def __init__(self, index: SearchIndex) -> None:
        self._index = index
        self._started: dict[Query, Future[Answer]] = {}
        self._lock = threading.Lock()

    def answer(self, query: Query, patience_s: float) -> Answer | None:
        """None if it is not ready in time. It goes on, to be asked for again."""
        with self._lock:
            future = self._started.pop(query, None) or self._start(query)
            self._started = dict([*self._started.items(), (query, future)][-_KEPT:])
        if not wait([future], patience_s).done:
            return None
        if future.exception():  # Its cause may be mended before the next try.
            with self._lock:
                self._started.pop(query, None)
        return future.result()

    def _start(self, query: Query) -> Future[Answer]:
        future: Future[Answer] = Future()

        def run() -> None:
            try:
                future.set_result(self._search(query))
            except Exception as error:
                future.set_exception(error)

        # Not an executor's thread, which Ctrl-C would wait for while a download hangs.
        threading.Thread(target=run, daemon=True).start()
        return future

    def _search(self, query: Query) -> Answer:
        index = self._index
        hits = index.search(**query.arguments, k=LISTED_HITS, with_examples=True)
        scores = index.scores(**query.arguments).score
        found = scores[scores > 0]
        low, high = (float(found.min()), float(found.max())) if len(found) else (0.0, 0.0)
        shades = np.zeros(len(scores), np.uint8)
        shades[scores > 0] = 255 - np.round(254 * (high - found) / (high - low or 1))
        # The page says in its own way what the layer lacks.
        note = (hits.note or "").replace(index.gaps.note or "", "").strip()
        return Answer(hits.records(), note, len(found), (low, high), shades)
