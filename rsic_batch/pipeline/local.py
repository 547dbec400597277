"""The stages in this process: threads read ahead of the model and write behind it."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from rsic_batch.pipeline.plan import Work
from rsic_batch.pipeline.runner import Run
from rsic_batch.pipeline.stages import Item, batches, caption_batch, read_batch, write_batch
from rsic_batch.retrieval.shards import ShardedIndex

_READERS = min(max((os.cpu_count() or 1) // 2, 1), 6)
_WRITES_IN_FLIGHT = 4


def run_in_process(run: Run, work: Iterator[Work]) -> Generator[Item, None, None]:
    readers, writers = ThreadPoolExecutor(_READERS + 1), ThreadPoolExecutor(_WRITES_IN_FLIGHT)
    # The model waits for the first batch, so two threads share it. Later they would cost memory.
    upcoming = (
        [readers.submit(read_batch, part) for part in ([batch] if number else _halves(batch))]
        for number, batch in enumerate(batches(work))
    )
    writing: deque[Future[list[Item]]] = deque()
    try:
        # Reading starts first, so that it overlaps with importing torch and loading the model.
        reading = deque(islice(upcoming, _READERS + 1))
        index = ShardedIndex.of(run.model.gallery().embeddings, run.shards) if run.shards else None
        engine = run.load_engine(run.model, run.settings, index, None)
        while reading:
            captioned = caption_batch(
                engine, [item for part in reading.popleft() for item in part.result()]
            )
            writing.append(writers.submit(write_batch, run.layer, captioned))
            reading.extend(islice(upcoming, 1))
            while writing and (
                writing[0].done() or len(writing) > _WRITES_IN_FLIGHT or not reading
            ):
                yield from writing.popleft().result()
    finally:
        readers.shutdown(wait=False, cancel_futures=True)
        writers.shutdown()  # No part may be written once the layer's lock is given up.


def _halves(batch: list[Item]) -> tuple[list[Item], list[Item]]:
    return batch[: len(batch) // 2], batch[len(batch) // 2 :]
