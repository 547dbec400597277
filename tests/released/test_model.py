"""A model that the release wrote captions, learns and keeps its fingerprint."""

import json
from pathlib import Path

import numpy as np
import pytest

import rsic_batch
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import INFO, open_model
from rsic_batch.inference.formats import fingerprint_of
from rsic_batch.inference.pretrained import LANGUAGE_MODEL_VARIABLE
from tests.tiny import GROUNDS, paint, sentences, train_here, write_dataset

HERE = Path(__file__).parent
MODEL = HERE / "model"
BRICK = {"brick": ((200, 40, 40), ["dense yellow cars"])}


@pytest.fixture(autouse=True)
def language_model(monkeypatch):
    monkeypatch.setenv(LANGUAGE_MODEL_VARIABLE, str(HERE / "language"))


def assert_it_describes(model, grounds):
    rng = np.random.default_rng(3)
    tiles = np.stack([paint(colour, rng) for colour, _ in grounds.values()])
    found = CaptionEngine(open_model(model), precision="float32")(tiles)
    assert found.scene_class == list(grounds)
    for caption, (_, true) in zip(found.caption, grounds.values(), strict=True):
        assert caption in sentences(true)


def test_its_fingerprint_is_the_one_in_its_layer():
    manifest = json.loads((HERE / "layer" / "_manifest.json").read_text())
    assert open_model(MODEL).fingerprint == manifest["model"]["fingerprint"]


def test_a_fingerprint_follows_what_is_stored_and_not_its_layout(tiny_model):
    stored = json.loads((tiny_model / INFO).read_text())
    assert fingerprint_of(dict(reversed(stored.items()))) == open_model(tiny_model).fingerprint
    # As a later release would, had the default changed.
    del stored["selection"]["beam_width"]
    assert fingerprint_of(stored) != open_model(tiny_model).fingerprint


def test_it_captions():
    assert_it_describes(MODEL, GROUNDS)


def test_it_is_taught(tmp_path):
    bricks = write_dataset(tmp_path / "bricks", BRICK)
    assert_it_describes(rsic_batch.add_to_gallery(bricks, tmp_path / "m", MODEL), GROUNDS | BRICK)


def test_it_is_fine_tuned(tmp_path):
    bricks = write_dataset(tmp_path / "bricks", BRICK)
    assert_it_describes(train_here(bricks, tmp_path / "m", None, MODEL), GROUNDS | BRICK)
