"""Take rows out of a layer: many parts in order, a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from rsic_batch.errors import InputError
from rsic_batch.layer.parts import Part

_READ_AHEAD = 32


def read_each[T](parts: Sequence[Part], read: Callable[[Part], T]) -> Iterator[T]:
    """`read` of each part. Threads hide a bucket's latency, and would only slow a disk."""

    def checked(part: Part) -> T:
        try:
            return read(part)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"Cannot read {part.name} in {part.layer}: {error}\n"
                "`rsic status` lists damaged parts, and `rsic caption` makes them again."
            ) from error

    if not parts or parts[0].layer.is_local:
        yield from map(checked, parts)
        return
    with ThreadPoolExecutor(_READ_AHEAD) as pool:
        for start in range(0, len(parts), _READ_AHEAD):
            yield from pool.map(checked, parts[start : start + _READ_AHEAD])
