"""The Tiler and Captioner actors: the pipeline's stages, taking and giving Ray Data rows.

Ray splits and mixes blocks, so a row is a whole batch of whole units. A retried task gives one
row again, and so can neither lose nor double any.
"""

import logging
import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import ray

from rsic_batch.cluster.attempts import guarded
from rsic_batch.cluster.runtime import unusable_gpu
from rsic_batch.cluster.visibility import not_shared
from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.manifest import MANIFEST
from rsic_batch.pipeline.gpu import GpuEngine, GpuLost, gpu_fault
from rsic_batch.pipeline.runner import Run
from rsic_batch.pipeline.stages import Engine, Item, Stage, caption_batch, read_batch, write_batch
from rsic_batch.retrieval.shards import VectorIndex


def to_row(value: Sequence[Item] | RsicError) -> pa.Table:
    """Built around the pickle's own memory, since it holds tens of megabytes of pixels."""
    data = pa.py_buffer(pickle.dumps(value, protocol=5))
    offsets = pa.array([0, data.size], pa.int64()).buffers()[1]
    return pa.table({"batch": pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, data])})


def from_row(row: pa.Table) -> list[Item]:
    (cell,) = row["batch"]
    value = pickle.loads(cell.as_buffer())
    if isinstance(value, RsicError):
        raise value
    return list(value)


def _apply(
    attempts: Any, stage: Stage, function: Callable[[Sequence[Item]], list[Item]], row: pa.Table
) -> pa.Table:
    """An error that is sent as a row reaches the user without Ray's tracebacks."""
    try:
        return to_row(guarded(attempts, stage, function, from_row(row)))
    except GpuLost:
        logging.exception("Ending, so that Ray starts a new captioner and gives it this batch")
        os._exit(1)
    except RsicError as error:
        return to_row(error)


class TilerActor:
    def __init__(self, attempts: Any) -> None:
        self._attempts = attempts

    def __call__(self, row: pa.Table) -> pa.Table:
        return _apply(self._attempts, "read", read_batch, row)


class CaptionerActor:
    """Encodes, searches, decodes and publishes, so that only receipts go back to the driver."""

    def __init__(
        self, attempts: Any, run: Run, model_files: Any, index: VectorIndex | None, threads: int
    ) -> None:
        self._attempts = attempts
        self._layer = run.layer
        self._engine: Engine | RsicError
        try:
            self._engine = _start(run, ray.get(model_files), index, threads)
        except RsicError as error:
            self._engine = error

    def __call__(self, row: pa.Table) -> pa.Table:
        engine = self._engine
        if isinstance(engine, RsicError):
            return to_row(engine)

        def finish(items: Sequence[Item]) -> list[Item]:
            return write_batch(self._layer, caption_batch(engine, items))

        return _apply(self._attempts, "caption", finish, row)


def _start(run: Run, files: dict[str, bytes], index: VectorIndex | None, threads: int) -> Engine:
    # A node that joined after the job began has not been checked.
    if run.layer.is_local and not (run.layer / MANIFEST).is_file():
        raise InputError(not_shared(run.layer, ray.util.get_node_ip_address()))
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        model = replace(run.model, path=Path(folder))
        engine = run.load_engine(model, run.settings, index, threads)
    if ray.get_gpu_ids() and not isinstance(engine, GpuEngine):
        raise unusable_gpu(gpu_fault() or "the model did not load onto it")
    return engine
