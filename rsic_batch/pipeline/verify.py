"""Tells whether a file is the scene of some stored rows by embedding its tiles again."""

import threading

import numpy as np

from rsic_batch.layer.parts import Part, part_name
from rsic_batch.pipeline.plan import Work
from rsic_batch.pipeline.runner import Run
from rsic_batch.pipeline.stages import Engine, Item, caption_batch, read_batch
from rsic_batch.scenes import Scene

_SAME = 0.98  # The least cosine similarity. It leaves room for another CPU's rounding.


class EmbeddingCheck:
    """For a scene of which the layer has only the header, and whose file has a new time."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._engine: Engine | None = None
        self._lock = threading.Lock()

    def __call__(self, scene: Scene) -> bool:
        """Compares the tiles of its first sound part. True if it has no rows."""
        run = self._run
        for unit in scene.units():
            part = Part(run.layer, part_name(scene.id, unit.number))
            if (receipt := part.verify()) and receipt.rows:
                break
        else:
            return True
        with self._lock:
            self._engine = self._engine or run.load_engine(run.model, run.settings, None, None)
            [item] = caption_batch(self._engine, read_batch([Item(Work(scene, unit))]))
        if not (item.tiles and item.captions):
            return False
        stored_ids = part.read(["tile_id"])[0].to_pylist()
        _, old, new = np.intersect1d(stored_ids, item.tiles.tile_id, return_indices=True)
        products = part.embeddings()[old].astype(np.float32) * item.captions.embedding[new]
        return bool(len(old) and products.sum(axis=1).min() >= _SAME)
