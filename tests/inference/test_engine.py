import numpy as np
import pytest
import torch

from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.retrieval.shards import ShardedIndex
from tests.tiny import GROUNDS, paint


@pytest.fixture(scope="module")
def engine(tiny_model):
    return CaptionEngine(open_model(tiny_model), precision="float32")


@pytest.fixture(scope="module")
def tiles():
    rng = np.random.default_rng(5)
    return np.stack([paint(colour, rng) for colour, _ in GROUNDS.values() for _ in range(3)])


def test_every_decoder_describes_new_tiles(engine, tiles):
    names = [name for name in GROUNDS for _ in range(3)]
    for decoder, found in engine.caption_each_way(tiles).items():
        assert found.scene_class == names
        for caption, name in zip(found.caption, names, strict=True):
            # The decoder may blend a ground's captions, but borrows no word from another's.
            assert name in caption
            assert set(caption.split()) <= set(" ".join(GROUNDS[name][1]).split())
        assert ((found.confidence >= 0) & (found.confidence <= 1)).all()
        assert found.from_decoder.any() == (decoder != "retrieval")


def test_batches_and_shards_change_nothing(tiny_model, engine, tiles):
    model = open_model(tiny_model)
    index = ShardedIndex.of(model.gallery().embeddings, shards=5)
    other = CaptionEngine(model, precision="float32", index=index)
    together = engine(tiles)
    alone = [other(tile[None]) for tile in tiles]
    assert together.caption == [each.caption[0] for each in alone]
    assert together.neighbour_id == [each.neighbour_id[0] for each in alone]


def test_running_out_of_memory_leads_to_smaller_batches(tiny_model, engine, tiles, monkeypatch):
    starved = CaptionEngine(open_model(tiny_model), precision="float32")
    see = starved.encoder.see

    def see_few(batch, neck):
        if len(batch) > 5:
            raise torch.OutOfMemoryError
        return see(batch, neck)

    monkeypatch.setattr(starved.encoder, "see", see_few)
    assert starved(tiles).caption == engine(tiles).caption


def test_bfloat16_gives_the_same_classes(tiny_model, engine, tiles, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    fast = CaptionEngine(open_model(tiny_model))
    assert fast.hardware.dtype == torch.bfloat16
    assert fast(tiles).scene_class == engine(tiles).scene_class


def test_attention_has_a_picture_for_each_word(engine, tiles):
    words, pictures = engine.attention(tiles[0], "a dense green forest")
    assert words == ["a", "dense", "green", "forest"]
    assert pictures.shape == (4, 8, 8)
    np.testing.assert_allclose(pictures.sum((1, 2)), 1, atol=0.05)
