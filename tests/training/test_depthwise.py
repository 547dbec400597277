import pytest
import torch
from torch import nn

from rsic_batch.training.depthwise import depthwise_in_float32


def test_depthwise_layers_leave_autocast_only_while_they_train():
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(8, 8, 5, groups=8), torch.randn(2, 8, 9, 9).bfloat16()
    (exact,) = torch.autograd.grad(layer(maps.float()).sum(), layer.weight)

    def gradient():
        with torch.autocast("cpu", torch.bfloat16):
            output = layer(maps)
        assert output.dtype == torch.bfloat16
        return torch.autograd.grad(output.sum(), layer.weight)[0]

    with depthwise_in_float32(layer):
        assert gradient().flatten().tolist() == pytest.approx(exact.flatten().tolist(), rel=1e-5)
    assert not gradient().allclose(exact, rtol=1e-5)
