"""Share out the end of a job evenly, and say whether there is enough of it left for more nodes."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from rsic_batch.pipeline.stages import Item, batches

NODE_START_S = 300  # From asking for a cloud machine to its first caption, roughly.
_RATE_WINDOW_S = 60


def tapered(wave: Sequence[Sequence[Item]], tiles: int, captioners: int) -> Iterator[list[Item]]:
    """The same units, in batches of `tiles` that shrink at the end, so captioners end together."""
    units = [item.work for batch in wave for item in batch]
    left, upcoming = sum(work.unit.planned for work in units), iter(units)
    # A small batch costs more for each tile, and a lone captioner gains nothing by it.
    least = tiles if captioners == 1 else tiles // 4
    while left:
        batch = next(batches(upcoming, min(tiles, max(least, left // (2 * captioners)))))
        left -= sum(item.work.unit.planned for item in batch)
        yield batch


class Pace:
    """The tiles that are left, against the last minute's rate."""

    def __init__(self, tiles: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._left, self._clock = tiles, clock
        self._marks: deque[tuple[float, int]] = deque()
        self._outlasts = False

    def finished(self, tiles: int) -> None:
        """Call it for each batch. The first only starts the clock, so start-up is not counted."""
        self._left -= tiles
        now = self._clock()
        self._marks.append((now, self._left))
        while len(self._marks) > 2 and self._marks[1][0] < now - _RATE_WINDOW_S:
            self._marks.popleft()
        then, left_then = self._marks[0]
        self._outlasts = self._left * (now - then) > NODE_START_S * (left_then - self._left)

    def outlasts_a_node_start(self) -> bool:
        """Whether a node that is asked for now would find work when it comes."""
        return self._outlasts
