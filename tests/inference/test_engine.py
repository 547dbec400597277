from copy import deepcopy
from typing import get_args

import numpy as np
import pytest
import torch

from rsic_batch.choices import Decoder
from rsic_batch.evaluation.explain import attention_by_word
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.inference.heads import Classes, Probe
from rsic_batch.models.backends import cpu
from rsic_batch.retrieval.shards import ShardedIndex
from tests.tiny import GROUNDS, paint, sentences


@pytest.fixture(scope="module")
def engine(tiny_model):
    return CaptionEngine(open_model(tiny_model), precision="float32")


@pytest.fixture(scope="module")
def tiles():
    rng = np.random.default_rng(5)
    return np.stack([paint(colour, rng) for colour, _ in GROUNDS.values() for _ in range(3)])


def test_every_decoder_describes_new_tiles(engine, tiles):
    names = [name for name in GROUNDS for _ in range(3)]
    for decoder, found in engine.caption_each_way(tiles, get_args(Decoder)).items():
        assert found.scene_class == names
        for caption, name in zip(found.caption, names, strict=True):
            assert caption in sentences(GROUNDS[name][1])
        assert [id.split("/")[1].split("_")[0] for id in found.neighbour_id] == names
        assert ((found.confidence > 0.5) & (found.confidence <= 1)).all()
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
    maps = starved.encode.fast.maps

    def few(batch):
        if len(batch) > 5:
            raise torch.OutOfMemoryError
        return maps(batch)

    monkeypatch.setattr(starved.encode.fast, "maps", few)
    assert starved(tiles).caption == engine(tiles).caption


def test_bfloat16_gives_the_same_classes_and_true_captions(tiny_model, engine, tiles, monkeypatch):
    monkeypatch.setattr(cpu, "has_bfloat16", lambda: True)
    fast = CaptionEngine(open_model(tiny_model))
    assert fast.hardware.dtype == torch.bfloat16
    rough, exact = fast(tiles), engine(tiles)
    assert rough.scene_class == exact.scene_class
    # A ground's two captions tie, so either may win.
    for caption, name in zip(rough.caption, exact.scene_class, strict=True):
        assert caption in sentences(GROUNDS[name][1])
    np.testing.assert_allclose(rough.embedding, exact.embedding, atol=0.03)


def test_attention_has_a_picture_for_each_word(engine, tiles):
    words, pictures = attention_by_word(engine, tiles[0], "a dense green forest")
    assert words == ["a", "dense", "green", "forest"]
    assert pictures.shape == (4, 8, 8)
    np.testing.assert_allclose(pictures.sum((1, 2)), 1, atol=0.05)


def test_the_named_neighbour_is_one_that_guided_the_caption(tiny_model, tiles, monkeypatch):
    engine, forest = CaptionEngine(open_model(tiny_model), "retrieval"), tiles[:1]
    nearest = engine(forest)
    monkeypatch.setattr(Probe, "classify", lambda *_: Classes(["sand"], np.ones(1)))
    found = engine(forest)
    assert "sand" in found.caption[0] and "sand" in found.neighbour_id[0]
    assert found.neighbour_caption[0] in GROUNDS["sand"][1]
    assert found.similarity[0] < nearest.similarity[0] - 0.1


def test_reranking_changes_no_earlier_result_and_every_stage_counts_its_time(engine, tiles):
    (batch,) = engine.batches(tiles, ["fusion", "retrieval"])
    for tile in batch["retrieval"].evidence.retrieved:
        assert set(tile.candidates.texts) == set(GROUNDS[class_of(tile.shortlist[0])][1])
    evidence = batch["fusion"].evidence
    before = deepcopy(evidence.generated)
    assert engine.rerank(evidence, "fusion").caption == batch["fusion"].captions.caption
    assert evidence.generated == before
    stages = engine.encode, engine.heads, engine.retrieve, engine.generate, engine.rerank
    assert all(stage.seconds > 0 for stage in stages)


def class_of(caption):
    return next(name for name, (_, captions) in GROUNDS.items() if caption in captions)


def test_an_engine_with_an_index_reads_no_vector(tiny_model):
    model = open_model(tiny_model)
    engine = CaptionEngine(model, "retrieval", index=ShardedIndex.of(model.gallery().embeddings))
    assert engine.retrieve._gallery.embeddings.shape == (32, 0)
