"""oneDNN on an x86 CPU: bfloat16, packed weights and few kernels. All of torch's private calls."""

import os

import torch
from torch import Tensor, nn

_USUAL_ROWS = 128  # only a hint for the layout
_KEPT_KERNELS = 192  # of oneDNN's default 1,024, which hold 400 MB


def has_bfloat16() -> bool:
    """In hardware. Emulated bfloat16 is several times slower than float32."""
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return native and can_pack(torch.bfloat16)


def can_pack(dtype: torch.dtype) -> bool:
    """Whether oneDNN has matrix products of this type here."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return False
    return dtype != torch.bfloat16 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


class PackedLinear(nn.Module):
    """The two operators that `torch.compile` would use, without the compiling."""

    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(plain.weight.detach(), _USUAL_ROWS)
        self.bias = plain.bias

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")


def pack_linear_layers(network: nn.Module) -> None:
    """Lay weights out for the CPU once, in place. They can then be neither moved nor trained."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer.weight.is_cpu and can_pack(layer.weight.dtype):
                setattr(parent, name, PackedLinear(layer))


def keep_few_kernels() -> None:
    """Counts only before the process's first kernel, and where the user has set no limit."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(_KEPT_KERNELS))


def padded(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """With the last row repeated up to a round count, if the model computes in bfloat16.

    A CPU compiles and keeps new bfloat16 kernels for each batch size.
    """
    step = max(8, 1 << len(rows).bit_length() >> 4)
    if dtype != torch.bfloat16 or not (missing := -len(rows) % step):
        return rows
    return torch.cat([rows, rows[-1:].expand(missing, *rows.shape[1:])])
