import pytest
import torch
from torch.testing import assert_close

from rsic_batch.errors import InputError
from rsic_batch.models.backends.folding import fold_batch_norms
from rsic_batch.models.decoder.necks.pooling import Pyramid
from rsic_batch.models.encoder import Backbone, Maps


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


def test_a_vit_gives_its_patches_as_maps_at_any_size():
    backbone, tiles = Backbone("test_vit", False, 96), torch.randint(256, (2, 96, 96, 3)).byte()
    maps = backbone.eval()(tiles)
    assert maps.fine.shape == maps.coarse.shape == (2, backbone.coarse_size, 6, 6)
    planes = ((tiles - backbone.mean) / backbone.deviation).permute(0, 3, 1, 2)
    # The class token comes first, then the patches row by row.
    assert_close(maps.coarse[:, :, 1, 2], backbone.network.forward_features(planes)[:, 1 + 6 + 2])
    assert backbone(tiles[:, :64, :64]).coarse.shape[2:] == (4, 4)
    with pytest.raises(InputError, match="multiple of 16"):
        Backbone("test_vit", False, 100)
