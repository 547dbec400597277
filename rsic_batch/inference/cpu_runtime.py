"""The backbone in ONNX Runtime, which fuses layers that torch runs one by one on a CPU."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor, nn

from rsic_batch.models.encoder import Backbone, Encoder, Maps
from rsic_batch.models.hardware import Hardware
from rsic_batch.models.seeing import FastEncoder
from rsic_batch.onnx import open_session
from rsic_batch.storage import locate

_TILES_AT_ONCE = 64


def fastest_encoder(encoder: Encoder, hardware: Hardware, checksum: str = "") -> FastEncoder:
    """Takes over `encoder`. With its weights' `checksum`, the graph is kept for the next run."""
    if (hardware.device.type, hardware.dtype) != ("cpu", torch.float32):
        return FastEncoder(encoder, hardware)
    fast = FastEncoder(encoder, replace(hardware, encoder_batch=_TILES_AT_ONCE))
    fast.backbone = _OnnxBackbone(_kept(encoder, checksum) if checksum else _exported(encoder))
    return fast


class _OnnxBackbone:
    """In float32, like torch's. Each thread takes whole tiles, so none waits for another."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        self._pool = ThreadPoolExecutor(torch.get_num_threads())

    def __call__(self, tiles: Tensor) -> Maps:
        planes = tiles.permute(0, 3, 1, 2).numpy()
        outputs = self._pool.map(lambda p: self._session.run(None, {"planes": p[None]}), planes)
        return Maps(
            *(torch.from_numpy(np.concatenate(maps)) for maps in zip(*outputs, strict=True))
        )


class _OnPlanes(nn.Module):
    """ONNX Runtime normalises planes ten times faster than interleaved pixels."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, planes: Tensor) -> Maps:
        return self.backbone(planes.permute(0, 2, 3, 1))


def _kept(encoder: Encoder, checksum: str) -> bytes:
    name = f"{checksum[:32]}-{encoder.spec.tile_size}-planes.onnx"
    cached = locate(user_cache_path("rsic-batch") / "encoders" / name)
    with suppress(OSError):
        return cached.read()
    graph = _exported(encoder)
    with suppress(OSError):
        cached.publish(graph)
    return graph


def _exported(encoder: Encoder) -> bytes:
    graph, size = io.BytesIO(), encoder.spec.tile_size
    network, planes = _OnPlanes(encoder.backbone), torch.zeros(1, 3, size, size, dtype=torch.uint8)
    # The tracing exporter warns that it is the old one; the new one takes ten times as long.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (planes,), graph, input_names=["planes"], dynamo=False)  # type: ignore[arg-type]
    return graph.getvalue()
