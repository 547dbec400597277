"""Frozen linear layers with their weights laid out for the CPU once, and not at every call."""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 128  # only a hint for the layout


class _PackedLinear(nn.Module):
    """The two operators that `torch.compile` would use, without the compiling."""

    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(plain.weight.detach(), _USUAL_ROWS)
        self.bias = plain.bias

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")


def pack_linear_layers(network: nn.Module) -> None:
    """In place, on an x86 CPU. The network can then be neither moved nor trained."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer.weight.is_cpu:
                setattr(parent, name, _PackedLinear(layer))
