"""Fewer distinct batch sizes: for each, a CPU compiles and keeps new bfloat16 kernels."""

import torch
from torch import Tensor


def padded(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """With the last row repeated up to a round count, if the model computes in `dtype`."""
    step = max(8, 1 << len(rows).bit_length() >> 4)
    if dtype != torch.bfloat16 or not (missing := -len(rows) % step):
        return rows
    return torch.cat([rows, rows[-1:].expand(missing, *rows.shape[1:])])
