"""A progress bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from rsic_batch.cli.output import err

_LOG_EVERY_S = 30


@contextmanager
def tile_progress() -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the tiles done and the tiles in all."""
    columns = SpinnerColumn(), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("starting", total=None)
        started = logged = time.monotonic()

        def advance(done: int, total: int) -> None:
            nonlocal logged
            now = time.monotonic()
            text = f"{done:,} of {total:,} tiles"
            if done:
                rate = done / (now - started)
                left = timedelta(seconds=round((total - done) / rate))
                text += f", {rate:,.0f} tiles/s, {left} left"
            bar.update(task, completed=done, total=total, description=text)
            if not err.is_terminal and (not done or now - logged > _LOG_EVERY_S):
                err.print(text)
                logged = now

        yield advance
