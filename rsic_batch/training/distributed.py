"""The workers of one training run. Without a process group, that is this process alone."""

import logging
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.nn.functional import all_gather

progress = logging.getLogger("rsic_batch.training")


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_main() -> bool:
    return rank() == 0


def log(message: str) -> None:
    if is_main():
        progress.info(message)


def barrier() -> None:
    if world_size() > 1:
        dist.barrier()


def on_main[T](work: Callable[[], T]) -> T:
    """Run `work` once, and give every worker its result."""
    result: list[Any] = [work() if is_main() else None]
    if world_size() > 1:
        dist.broadcast_object_list(result)
    return result[0]


def mean(value: Tensor) -> Tensor:
    """Over the workers, with no gradient."""
    total = value.detach().float().clone()
    if world_size() > 1:
        dist.all_reduce(total)
    return total / world_size()


def gather(rows: Tensor) -> Tensor:
    """Every worker's rows; gradients flow back to each."""
    return torch.cat(all_gather(rows)) if world_size() > 1 else rows
