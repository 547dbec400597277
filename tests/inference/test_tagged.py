"""A model that was trained with tags says what its tagger sees, and no more."""

import csv
import re
from typing import get_args

import numpy as np
import pytest
from PIL import Image

import rsic_batch
from rsic_batch.choices import Decoder
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.models.lexicon import Lexicon
from tests.layer.search.layers import rsic
from tests.tiny import GROUNDS, NEVER_TOGETHER, paint, paint_pair, train_here, write_dataset

RED = (200, 40, 40)
PAIRS = [("forest", "water"), ("road", "forest"), ("sand", "sand"), ("water", "sand")]


@pytest.fixture(scope="module")
def engine(tagged_model):
    return CaptionEngine(open_model(tagged_model), precision="float32")


def tiles_of(pairs):
    rng = np.random.default_rng(7)
    return np.stack([paint_pair(*pair, rng) for pair in pairs])


def test_every_decoder_names_what_is_there(engine, tagged_model):
    lexicon = Lexicon(open_model(tagged_model).info.tagger.tags)
    for found in engine.caption_each_way(tiles_of(PAIRS), get_args(Decoder)).values():
        assert [lexicon.named(caption) for caption in found.caption] == list(map(set, PAIRS))
        assert [set(tags.split(";")) for tags in found.tags] == list(map(set, PAIRS))
        assert found.scene_class == [main for main, _ in PAIRS]
        assert not found.unfamiliar.any()


def test_the_decoder_composes_what_no_example_says(engine, tagged_model, monkeypatch):
    model, tile = open_model(tagged_model), tiles_of([NEVER_TOGETHER])
    lexicon, encode = Lexicon(model.info.tagger.tags), engine.encode

    def sure_of_both(*arguments):
        encoded = encode(*arguments)
        logits = np.float32([[9 if tag in NEVER_TOGETHER else -9 for tag in lexicon.tags]])
        sure = encoded.tag_logits._replace(present=logits, true=logits, leads=logits)
        return encoded._replace(tag_logits=sure)

    monkeypatch.setattr(engine, "encode", sure_of_both)
    found = engine.caption_each_way(tile, ["fusion", "retrieval"])
    assert lexicon.named(found["retrieval"].caption[0]) < set(NEVER_TOGETHER)
    assert lexicon.named(found["fusion"].caption[0]) == set(NEVER_TOGETHER)
    assert found["fusion"].from_decoder[0]


def test_a_coarse_tile_is_compared_with_coarse_examples(engine, tagged_model):
    gallery = open_model(tagged_model).gallery()
    found = engine(tiles_of([("water", "water")] * 2), [30, 1200])
    assert [gallery.coarse[gallery.ids.index(id)] for id in found.neighbour_id] == [False, True]


def test_a_grey_tile_is_unfamiliar(engine):
    colour = tiles_of([("road", "forest")])
    assert engine(np.concatenate([colour, colour[..., [1, 1, 1]]])).unfamiliar.tolist() == [0, 1]


def test_evaluate_reports_truth(tagged_dataset, tagged_model, capsys):
    assert rsic("evaluate", tagged_dataset, "--model", tagged_model, "--metrics", "cider") == 0
    assert re.search(r"^ ?forest +4( +[01]\.\d{3}){6} *$", capsys.readouterr().out, re.MULTILINE)
    result = rsic_batch.evaluate(tagged_dataset, tagged_model, metrics=[])
    assert list(result.truth) == ["all", "fine", *(f"source {name}" for name in GROUNDS)]
    assert result.truth["all"].true == result.scores["fusion"]["true"].value > 0.9
    assert min(result.truth["all"].tag_precision, result.truth["all"].tag_recall) > 0.9
    assert result.truth["all"].calibration_error < 0.15


def test_a_correction_sticks_and_a_new_class_spreads_to_its_like_alone(tagged_model, tmp_path):
    rng, known = np.random.default_rng(1), tiles_of(PAIRS)
    rows = [(paint(RED, rng), "terracotta roofs", "roofs", "roofs") for _ in range(10)]
    rows.append((known[1], "a runway in the woods", "road", "road;airfield"))
    with (tmp_path / "fixes.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "caption", "class", "tags"])
        for index, (tile, *labels) in enumerate(rows):
            Image.fromarray(tile).save(tmp_path / f"{index}.png")
            table.writerow([f"{index}.png", *labels])
    taught = rsic_batch.add_to_gallery(tmp_path / "fixes.csv", tmp_path / "m", tagged_model)
    tiles = np.concatenate([known, paint(RED, rng)[None]])
    before, after = (CaptionEngine(open_model(model))(tiles) for model in (tagged_model, taught))
    wanted = [*before.caption]
    wanted[1], wanted[4] = "a runway in the woods", "terracotta roofs"
    assert after.caption == wanted
    assert (after.tags[1], after.scene_class[4]) == ("road;airfield", "roofs")


def test_fine_tuning_without_tags_keeps_the_tagger_and_learns_the_new_words(tagged_model, tmp_path):
    dataset = write_dataset(tmp_path / "more", {"brick": (RED, ["dense yellow cars"])})
    tuned = open_model(train_here(dataset, tmp_path / "m", None, tagged_model))
    tiles = np.concatenate([tiles_of(PAIRS[:1]), paint(RED, np.random.default_rng(4))[None]])
    found = CaptionEngine(tuned)(tiles)
    assert Lexicon(tuned.info.tagger.tags).named(found.caption[0]) == set(PAIRS[0])
    assert (found.caption[1], found.scene_class[1]) == ("dense yellow cars", "brick")


def altered(engine, monkeypatch, change):
    encode = engine.encode
    monkeypatch.setattr(engine, "encode", lambda *arguments: change(encode(*arguments)))


def test_the_class_is_a_thing_that_the_caption_names(engine, tagged_model, monkeypatch):
    classes = open_model(tagged_model).info.tagger.classes

    def sure_of_sand(encoded):
        logits = encoded.tag_logits.classes
        logits[:, classes.index("sand")] = logits.max(1) + 5
        return encoded

    altered(engine, monkeypatch, sure_of_sand)
    assert engine(tiles_of([("forest", "water"), ("water", "sand")])).scene_class == [
        "forest",
        "sand",
    ]
