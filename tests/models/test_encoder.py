import pytest
import torch
from torch.testing import assert_close

from rsic_batch.models.encoder import Backbone, Maps
from rsic_batch.models.folding import fold_batch_norms
from rsic_batch.models.necks.pooling import Pyramid


@pytest.mark.parametrize("name", ["efficientnet_b0", "tf_efficientnetv2_b0", "resnet18"])
@torch.no_grad()
def test_maps_have_their_strides_and_folding_keeps_them(name):
    torch.manual_seed(0)
    backbone, tiles = Backbone(name, pretrained=False), torch.randint(256, (4, 96, 96, 3)).byte()
    for _ in range(3):
        backbone(tiles)  # Gives BatchNorm statistics to fold.
    before = backbone.eval()(tiles)
    assert before.fine.shape == (4, backbone.fine_size, 12, 12)
    assert before.coarse.shape == (4, backbone.coarse_size, 3, 3)
    assert_close(fold_batch_norms(backbone)(tiles), before, atol=1e-4, rtol=1e-3)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in backbone.modules())


def test_the_pyramid_has_101_regions():
    maps = Maps(torch.zeros(1, 4, 28, 28), torch.zeros(1, 8, 7, 7))
    assert Pyramid(4, 8, None)(maps).shape == (1, 101, 8)
