"""Bound the retries of a unit that kills its actor, which Ray Data would retry for ever."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import ray

from rsic_batch.cluster.runtime import on_this_node
from rsic_batch.errors import RsicError

if TYPE_CHECKING:  # The actor that counts would otherwise load GDAL and Arrow.
    from rsic_batch.pipeline.stages import Item, Stage

_ATTEMPTS_ALONE = 2


class Attempts:
    """Counts the attempts that began and never ended."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    def begin(self, key: str) -> int:
        self._open[key] += 1
        return self._open[key]

    def end(self, key: str) -> None:
        del self._open[key]


def start_attempts() -> Any:
    """On the driver's node, the one node that the job cannot outlive."""
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
    return ray.remote(scheduling_strategy=on_this_node(), **options)(Attempts).remote()


def guarded(
    attempts: Any,
    stage: Stage,
    function: Callable[[Sequence[Item]], list[Item]],
    items: Sequence[Item],
) -> list[Item]:
    """`function(items)`, or after that has killed an actor, one unit at a time to find which."""

    def attempt(key: str, group: Sequence[Item], limit: int) -> list[Item] | None:
        if ray.get(attempts.begin.remote(key)) > limit:
            return None
        results = function(group)
        ray.get(attempts.end.remote(key))
        return results

    died = RsicError(
        f"Its worker died {_ATTEMPTS_ALONE + 1} times trying to {stage} it. "
        "Look in Ray's logs for a crash or a lack of memory."
    )
    return attempt(f"{stage} batch {items[0].work.name}", items, 1) or [
        result
        for item in items
        for result in attempt(f"{stage} {item.work.name}", [item], _ATTEMPTS_ALONE)
        or [item.failed(stage, died)]
    ]
