import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import rsic_batch
from rsic_batch.errors import InputError
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import DECODER, ENCODER, open_model
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.training import encoder_steps, loop
from rsic_batch.training.teacher import teacher_space
from tests.tiny import (
    GROUNDS,
    paint,
    recipe,
    sentences,
    train_here,
    write_dataset,
    write_teacher,
)

RED = (200, 40, 40)


def caption_colours(model, colours):
    rng = np.random.default_rng(9)
    return CaptionEngine(open_model(model))(np.stack([paint(colour, rng) for colour in colours]))


def test_an_interrupted_run_resumes_to_the_same_weights(
    tiny_dataset, tiny_language_models, tmp_path, monkeypatch
):
    settings = recipe(tiny_language_models["t5"], epochs=2)
    whole = train_here(tiny_dataset, tmp_path / "whole", settings)
    run_epoch, epochs = loop.Trainer._epoch, []

    def die_twice(trainer, name, *arguments):
        epochs.append(name)
        if len(epochs) in (2, 6):
            raise KeyboardInterrupt
        return run_epoch(trainer, name, *arguments)

    monkeypatch.setattr(loop.Trainer, "_epoch", die_twice)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_here(tiny_dataset, tmp_path / "broken", settings)
    resumed = train_here(tiny_dataset, tmp_path / "broken", settings)
    assert epochs == ["encoder"] * 3 + ["captioner"] * 5
    assert open_model(resumed).info.checksums == open_model(whole).info.checksums


def test_it_trains_in_bfloat16_whatever_this_cpu_has(
    tiny_dataset, tiny_model, tmp_path, monkeypatch
):
    hardware = replace(Hardware.detect(gpu=False), dtype=torch.bfloat16)
    monkeypatch.setattr(Hardware, "detect", lambda *_, **__: hardware)
    settings = {"captioner": {"views": 1, "schedule": {"epochs": 1}}}
    settings["encoder"] = {"schedule": {"epochs": 0}}
    tuned = train_here(tiny_dataset, tmp_path / "m", settings, tiny_model)
    assert "water" in caption_colours(tuned, [GROUNDS["water"][0]]).caption[0]


def test_frozen_layers_and_their_statistics_stay(tiny_dataset, tiny_model, tmp_path):
    once = {"schedule": {"epochs": 1}}
    settings = {"encoder": once | {"frozen_share": 0.5}, "captioner": once}
    tuned = train_here(tiny_dataset, tmp_path / "m", settings, tiny_model)
    before, after = load_file(tiny_model / ENCODER), load_file(tuned / ENCODER)
    for name in ("conv_stem.weight", "bn1.running_mean", "bn1.weight"):
        assert after[f"backbone.network.{name}"].equal(before[f"backbone.network.{name}"])
    for name in ("conv_head.weight", "bn2.running_mean"):
        assert not after[f"backbone.network.{name}"].equal(before[f"backbone.network.{name}"])


def test_fine_tuning_keeps_the_encoder_and_the_old_examples(tiny_model, tmp_path):
    dataset = write_dataset(tmp_path / "more", {"brick": (RED, ["dense yellow cars"])})
    tuned = train_here(dataset, tmp_path / "m", None, tiny_model)
    old, new = open_model(tiny_model), open_model(tuned)
    assert new.info.checksums[ENCODER] == old.info.checksums[ENCODER]
    assert new.info.checksums[DECODER] != old.info.checksums[DECODER]
    # Two held-out bricks say nothing of how unlike the gallery a familiar tile may be.
    assert new.info.calibration == old.info.calibration
    found = caption_colours(tuned, [RED, GROUNDS["water"][0]])
    assert found.scene_class == ["brick", "water"]
    assert found.caption[0] == "dense yellow cars"
    assert "water" in found.caption[1]


def test_added_examples_bring_words_that_the_decoder_never_saw(tiny_model, tmp_path):
    rng = np.random.default_rng(1)
    with (tmp_path / "roofs.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "caption", "class"])
        for index in range(10):
            Image.fromarray(paint(RED, rng)).save(tmp_path / f"{index}.png")
            rows.writerow([f"{index}.png", "Terracotta rooftops.", "roofs"])
    taught = rsic_batch.add_to_gallery(tmp_path / "roofs.csv", tmp_path / "m", tiny_model)
    colours = [RED, *(colour for colour, _ in GROUNDS.values())]
    before, after = caption_colours(tiny_model, colours), caption_colours(taught, colours)
    assert (after.caption[0], after.scene_class[0]) == ("terracotta rooftops", "roofs")
    # New captions shift the phrases' weights, so a tie between two true captions may turn.
    assert after.scene_class[1:] == before.scene_class[1:] == list(GROUNDS)
    for caption, (_, true) in zip(after.caption[1:], GROUNDS.values(), strict=True):
        assert caption in sentences(true)
    assert "terracotta" in open_model(taught).info.words


def test_one_caption_an_image_and_no_classes_is_enough(tiny_dataset, tiny_recipe, tmp_path):
    with (tmp_path / "plain.csv").open("w", newline="") as file:
        images = sorted((tiny_dataset / "imgs").iterdir())
        rows = [(image, GROUNDS[image.name.split("_")[0]][1][0]) for image in images]
        csv.writer(file).writerows([("image", "caption"), *rows])
    model = train_here(tmp_path / "plain.csv", tmp_path / "m", tiny_recipe)
    found = caption_colours(model, [colour for colour, _ in GROUNDS.values()])
    assert found.caption == [captions[0] for _, captions in GROUNDS.values()]
    assert found.scene_class == [None] * 4


def test_the_encoder_may_be_a_vit(tiny_dataset, tiny_language_models, tmp_path):
    settings = recipe(tiny_language_models["t5"], epochs=4)
    settings["encoder"]["model"]["backbone"] = "test_vit"
    model = train_here(tiny_dataset, tmp_path / "vit", settings)
    assert caption_colours(model, [c for c, _ in GROUNDS.values()]).scene_class == list(GROUNDS)


def test_the_embedding_follows_the_teachers(
    tiny_dataset, tiny_language_models, tmp_path, monkeypatch
):
    settings, taught = recipe(tiny_language_models["t5"]), []
    settings["encoder"]["teacher"] = write_teacher(tmp_path / "teacher")
    settings["encoder"]["losses"] = {"supcon": 0, "classes": 0, "words": 0}
    settings["captioner"]["schedule"]["epochs"] = 0

    def noted(*arguments):
        taught.append(teacher_space(*arguments))
        return taught[0]

    monkeypatch.setattr(encoder_steps, "teacher_space", noted)
    gallery = open_model(train_here(tiny_dataset, tmp_path / "m", settings)).gallery()
    assert (gallery.embeddings * taught[0].targets.numpy()).sum(1).mean() > 0.9


def test_nothing_is_overwritten_unasked(tiny_dataset, tiny_recipe, tiny_model, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="is not a model"):
        rsic_batch.train(tiny_dataset, tmp_path, recipe=tiny_recipe, overwrite=True)
    with pytest.raises(InputError, match="holds another model"):
        rsic_batch.train(tiny_dataset, tiny_model, recipe={"extends": tiny_recipe, "seed": 1})
    # The same recipe and data are already done, so no Ray starts.
    assert rsic_batch.train(tiny_dataset, tiny_model, recipe=tiny_recipe) == str(tiny_model)
