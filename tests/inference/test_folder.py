import json
import shutil

import pytest

from rsic_batch.errors import InputError
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import CHECKED_FILES, GALLERY, INFO, open_model, seal
from rsic_batch.inference.pretrained import LANGUAGE_MODEL_VARIABLE


@pytest.fixture
def copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


@pytest.mark.parametrize("name", [*CHECKED_FILES, INFO])
def test_a_truncated_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"damaged: {name}"):
        open_model(copy)
    (copy / name).unlink()
    with pytest.raises(InputError, match=name):
        open_model(copy)


def test_a_later_format_asks_for_an_upgrade(copy):
    info = json.loads((copy / INFO).read_text()) | {"format_version": 3, "novelty": 1}
    (copy / INFO).write_text(json.dumps(info))
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        open_model(copy)


def test_a_gallery_is_tied_to_its_encoder(copy):
    model = open_model(copy)
    model.gallery().write(copy / GALLERY, encoder="another")
    seal(copy, model.info)
    with pytest.raises(InputError, match="another encoder"):
        open_model(copy)


def test_a_missing_language_model_says_what_to_download(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv(LANGUAGE_MODEL_VARIABLE, str(tmp_path / "no" / "such" / "folder"))
    with pytest.raises(InputError, match=f"hf download .* {LANGUAGE_MODEL_VARIABLE}=FOLDER"):
        CaptionEngine(open_model(tiny_model))


def test_another_language_model_is_refused(tiny_model, tiny_language_models, monkeypatch):
    monkeypatch.setenv(LANGUAGE_MODEL_VARIABLE, tiny_language_models["bart"])
    with pytest.raises(InputError, match="was trained with"):
        CaptionEngine(open_model(tiny_model))


def test_a_language_model_without_its_tokeniser_is_refused(
    tiny_model, tiny_language_models, tmp_path, monkeypatch
):
    weights_only = shutil.ignore_patterns("token*")
    shutil.copytree(tiny_language_models["t5"], tmp_path / "t5", ignore=weights_only)
    monkeypatch.setenv(LANGUAGE_MODEL_VARIABLE, str(tmp_path / "t5"))
    with pytest.raises(InputError, match="not whole"):
        CaptionEngine(open_model(tiny_model), "beam")
