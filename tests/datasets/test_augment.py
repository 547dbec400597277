from typing import get_args

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch.choices import Augmentation, OutlierKind
from rsic_batch.datasets.augment import (
    _match_histograms,
    _one_side,
    augment,
    not_ground,
    other_season,
)

TILE, OTHER = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator().manual_seed(0)).byte()


@settings(max_examples=60)
@given(st.sampled_from(get_args(Augmentation)), st.integers(0, 10_000))
def test_a_seed_gives_one_tile_of_the_same_shape(kind, seed):
    first, second = (augment(TILE, kind, np.random.default_rng(seed), lambda: OTHER) for _ in "ab")
    assert first.equal(second)
    rng = np.random.default_rng(seed)
    outliers = [not_ground(TILE, each, rng) for each in get_args(OutlierKind)]
    for tile in (first, other_season(TILE, rng), *outliers):
        assert (tile.shape, tile.dtype) == (TILE.shape, torch.uint8)


def test_turns_reach_all_eight_orientations():
    turned = (augment(TILE, "turns", np.random.default_rng(seed), None) for seed in range(80))
    assert len({tile.numpy().tobytes() for tile in turned}) == 8


def test_matching_takes_on_the_other_images_histogram():
    target = OTHER // 4 + 100
    matched = _match_histograms(TILE, target)
    assert (matched.flatten().sort()[0].int() - target.flatten().sort()[0]).abs().max() <= 1


def test_a_neighbouring_image_never_takes_most_of_the_tile():
    shares = [
        float(_one_side(TILE.permute(2, 0, 1), np.random.default_rng(seed), 0.25).float().mean())
        for seed in range(200)
    ]
    assert 0.6 < min(shares) < max(shares) < 1
