"""Stage 1: tiles to regions and embeddings.

On a CPU the backbone runs in ONNX Runtime, which fuses layers that torch runs one by one.
"""

import io
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from platformdirs import user_cache_path
from torch import Tensor, nn

from rsic_batch.inference.stage import Stage, timed
from rsic_batch.models.backends.fast_encoder import EncoderOutput, FastEncoder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.encoder import Backbone, Encoder, Maps
from rsic_batch.onnx import open_session
from rsic_batch.storage import locate

_TILES_AT_ONCE = 64
# A smaller network waits on memory more than on arithmetic, so fusing gains more than bfloat16.
_WEIGHTS_WORTH_BFLOAT16 = 8e6


class Encode(Stage):
    """`neck` is the decoder's, or None where nothing will be decoded."""

    def __init__(self, encoder: FastEncoder, neck: Callable[[Maps], Tensor] | None) -> None:
        self.fast, self._neck = encoder, neck

    @timed
    def __call__(self, tiles: NDArray[np.uint8], coarse: NDArray[np.bool_]) -> EncoderOutput:
        """`tiles` is [N, size, size, 3], and `coarse` [N] marks those with coarse pixels."""
        pixels = torch.as_tensor(np.require(tiles, None, "W"))
        return self.fast(pixels, self._neck, torch.tensor(coarse))


def fastest_encoder(encoder: Encoder, hardware: Hardware, checksum: str = "") -> FastEncoder:
    """Takes over `encoder`. With its weights' `checksum`, the graph is kept for the next run."""
    large = sum(weight.numel() for weight in encoder.parameters()) > _WEIGHTS_WORTH_BFLOAT16
    if hardware.device.type != "cpu" or (large and hardware.dtype == torch.bfloat16):
        return FastEncoder(encoder, hardware)
    exact = replace(hardware, dtype=torch.float32, encoder_batch=_TILES_AT_ONCE)
    fast = FastEncoder(encoder, exact)
    graph = _kept(encoder, checksum) if checksum else _exported(encoder)
    fast.backbone = _OnnxBackbone(graph, hardware.dtype)
    return fast


class _OnnxBackbone:
    """Runs in float32, and gives `dtype`. Each thread takes whole tiles, so none waits."""

    def __init__(self, graph: bytes, dtype: torch.dtype) -> None:
        self._session, self._dtype = open_session(graph), dtype
        self._pool = ThreadPoolExecutor(torch.get_num_threads())

    def __call__(self, tiles: Tensor) -> Maps:
        planes = tiles.permute(0, 3, 1, 2).numpy()
        outputs = self._pool.map(lambda p: self._session.run(None, {"planes": p[None]}), planes)
        maps = (torch.from_numpy(np.concatenate(each)) for each in zip(*outputs, strict=True))
        return Maps(*(each.to(self._dtype, memory_format=torch.channels_last) for each in maps))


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
