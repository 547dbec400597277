"""Fewer distinct batch sizes: for each, a CPU compiles and keeps new bfloat16 kernels."""

import os

import torch
from torch import Tensor

_KEPT_KERNELS = 192  # of oneDNN's default 1,024, which hold 400 MB


def keep_few_kernels() -> None:
    """Counts only before the process's first kernel, and where the user has set no limit."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(_KEPT_KERNELS))


def padded(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """With the last row repeated up to a round count, if the model computes in `dtype`."""
    step = max(8, 1 << len(rows).bit_length() >> 4)
    if dtype != torch.bfloat16 or not (missing := -len(rows) % step):
        return rows
    return torch.cat([rows, rows[-1:].expand(missing, *rows.shape[1:])])
