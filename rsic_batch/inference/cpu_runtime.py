"""The backbone in ONNX Runtime, which fuses layers that torch runs one by one on a CPU."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor

from rsic_batch.inference.folder import ENCODER, ModelFolder
from rsic_batch.models.encoder import Backbone, Maps
from rsic_batch.onnx import open_session
from rsic_batch.storage import locate


class OnnxBackbone:
    """In float32, like torch's. Each thread takes whole tiles, so none waits for another."""

    def __init__(self, model: ModelFolder, backbone: Backbone) -> None:
        self._session = open_session(_exported(model, backbone))
        self._pool = ThreadPoolExecutor(torch.get_num_threads())

    def __call__(self, tiles: Tensor) -> Maps:
        outputs = self._pool.map(
            lambda t: self._session.run(None, {"tile": t[None]}), tiles.numpy()
        )
        return Maps(
            *(torch.from_numpy(np.concatenate(maps)) for maps in zip(*outputs, strict=True))
        )


def _exported(model: ModelFolder, backbone: Backbone) -> bytes:
    """Exporting takes a second, so the result is kept in the user's cache."""
    name = f"{model.info.checksums[ENCODER][:32]}-{model.info.tile_size}.onnx"
    cached = locate(user_cache_path("rsic-batch") / "encoders" / name)
    with suppress(OSError):
        return cached.read()
    graph, size = io.BytesIO(), model.info.tile_size
    tile = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    # The tracing exporter warns that it is the old one; the new one takes ten times as long.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(backbone, (tile,), graph, input_names=["tile"], dynamo=False)  # type: ignore[arg-type]
    with suppress(OSError):
        cached.publish(graph.getvalue())
    return graph.getvalue()
