"""Train depthwise convolutions in float32 on a CPU.

oneDNN has no fast bfloat16 gradient for strided or 5x5 ones, which halves EfficientNet's speed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def depthwise_in_float32(network: nn.Module) -> Iterator[None]:
    layers = [
        layer
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.weight.requires_grad
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_in_float32, layer.forward)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _in_float32(forward: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    if not torch.is_autocast_enabled("cpu"):
        return forward(maps)
    with torch.autocast("cpu", enabled=False):
        return forward(maps.float()).to(maps.dtype)
