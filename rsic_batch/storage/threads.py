"""Requests side by side."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

PARALLEL_REQUESTS = 16


@contextmanager
def mapper(remote: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """Gives `map`, in threads if the work is over a network, where the time goes in waiting."""
    if not remote:
        yield map
        return
    pool = ThreadPoolExecutor(PARALLEL_REQUESTS)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
