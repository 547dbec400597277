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

from rsic_batch.inference.folder import ENCODER, ModelFolder
from rsic_batch.inference.networks import load_encoder
from rsic_batch.inference.stage import Stage, timed
from rsic_batch.models.backends.fast_encoder import EncoderOutput, FastEncoder
from rsic_batch.models.backends.folding import fold_batch_norms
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


def fastest_encoder(encoder: Encoder, hardware: Hardware) -> FastEncoder:
    """Takes over `encoder`."""
    if _suits_onnx(sum(weight.numel() for weight in encoder.parameters()), hardware):
        encoder.backbone = _OnnxBackbone(_exported(encoder), hardware.dtype)
        hardware = _for_onnx(hardware)
    return FastEncoder(encoder, hardware)


def load_fastest_encoder(model: ModelFolder, hardware: Hardware) -> FastEncoder:
    """The same, but the graph is kept, so that the next run needs no timm."""
    if not _suits_onnx((model.path / ENCODER).stat().st_size // 2, hardware):
        return FastEncoder(load_encoder(model), hardware)
    backbone = _OnnxBackbone(_kept(model), hardware.dtype)
    return FastEncoder(load_encoder(model, backbone), _for_onnx(hardware))


def _suits_onnx(weights: int, hardware: Hardware) -> bool:
    worth_bfloat16 = weights > _WEIGHTS_WORTH_BFLOAT16 and hardware.dtype == torch.bfloat16
    return hardware.device.type == "cpu" and not worth_bfloat16


def _for_onnx(hardware: Hardware) -> Hardware:
    return replace(hardware, dtype=torch.float32, encoder_batch=_TILES_AT_ONCE)


class _OnnxBackbone(Backbone):
    """Runs in float32, and gives `dtype`. Each thread takes whole tiles, so none waits."""

    def __init__(self, graph: bytes, dtype: torch.dtype) -> None:
        nn.Module.__init__(self)
        self.network = nn.Identity()  # The weights are in the graph.
        self._session, self._dtype = open_session(graph), dtype
        self._pool = ThreadPoolExecutor(torch.get_num_threads())
        blank = np.zeros(self._session.get_inputs()[0].shape[1:], np.uint8)
        self.fine_size, self.coarse_size = (each.shape[1] for each in self._run(blank))

    def forward(self, tiles: Tensor) -> Maps:
        outputs = self._pool.map(self._run, tiles.permute(0, 3, 1, 2).numpy())
        maps = (torch.from_numpy(np.concatenate(each)) for each in zip(*outputs, strict=True))
        return Maps(*(each.to(self._dtype, memory_format=torch.channels_last) for each in maps))

    def _run(self, planes: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        return list(self._session.run(None, {"planes": planes[None]}))


class _OnPlanes(nn.Module):
    """ONNX Runtime normalises planes ten times faster than interleaved pixels."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, planes: Tensor) -> Maps:
        return self.backbone(planes.permute(0, 2, 3, 1))


def _kept(model: ModelFolder) -> bytes:
    name = f"{model.info.checksums[ENCODER][:32]}-{model.info.tile_size}-planes.onnx"
    cached = locate(user_cache_path("rsic-batch") / "encoders" / name)
    with suppress(OSError):
        return cached.read()
    graph = _exported(load_encoder(model))
    with suppress(OSError):
        cached.publish(graph)
    return graph


def _exported(encoder: Encoder) -> bytes:
    graph, size = io.BytesIO(), encoder.spec.tile_size
    network = _OnPlanes(fold_batch_norms(encoder.backbone))
    planes = torch.zeros(1, 3, size, size, dtype=torch.uint8)
    # The tracing exporter warns that it is the old one; the new one takes ten times as long.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (planes,), graph, input_names=["planes"], dynamo=False)  # type: ignore[arg-type]
    return graph.getvalue()
