import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from rsic_batch.errors import InputError
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import TEXT_MAP, open_model
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.storage import locate
from rsic_batch.training import text_step
from rsic_batch.training.context import RunContext
from rsic_batch.training.job import plan_job
from rsic_batch.training.run import run_job
from rsic_batch.training.tutor import remixed
from tests.tiny import (
    GROUNDS,
    bag_of_words,
    paint_pair,
    recipe,
    write_tagged_dataset,
    write_teacher,
)

TUTOR = {"epochs": 6, "batch_size": 16, "learning_rate": 0.01}


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(text_step, "sentence_encoder", lambda: bag_of_words)


def test_a_tutored_model_finds_tags_and_keeps_no_caption_of_its_pictures(
    tiny_dataset, tiny_language_models, tmp_path
):
    settings = recipe(tiny_language_models["t5"]) | {"untagged": "pictures"}
    settings["encoder"] |= {"teacher": write_teacher(tmp_path / "teacher"), "tutor": TUTOR}
    settings["encoder"]["schedule"]["epochs"] = 6
    settings["text"] = {"teacher": settings["encoder"]["teacher"]}
    settings["captioner"]["model"]["prompt"] = "tags"
    settings["captioner"]["schedule"]["epochs"] = 0
    tagged = write_tagged_dataset(tmp_path / "tagged")
    job = plan_job([tagged, tiny_dataset], locate(tmp_path / "model"), settings, None)
    assert job.pictures
    run_job(job, gpu=False)

    model, rng = open_model(tmp_path / "model"), np.random.default_rng(1)
    assert {each.partition("/")[0] for each in model.gallery().ids} == {"tagged"}
    tiles = np.stack([paint_pair(name, name, rng) for name in GROUNDS])
    assert CaptionEngine(model)(tiles).scene_class == list(GROUNDS)
    mapped = TextMap.from_bytes(model.text_map())(bag_of_words(["water"]))
    assert mapped.shape == (1, model.info.encoder.embedding_size)
    (model.path / TEXT_MAP).write_bytes(b"")
    with pytest.raises(InputError, match=r"text\.safetensors does not match"):
        open_model(model.path)


def test_a_tutor_needs_a_teacher_and_tags(tiny_dataset, tmp_path):
    with pytest.raises(InputError, match=r"needs an encoder\.teacher"):
        plan_job([tiny_dataset], locate(tmp_path / "m"), {"encoder": {"tutor": TUTOR}}, None)


def test_only_tiles_of_one_kind_are_cut_together():
    torch.manual_seed(0)
    levels = torch.arange(64, dtype=torch.uint8)
    tiles, kinds = levels[:, None, None, None].expand(-1, 16, 16, 3), levels // 2
    seen = [set(view.unique().tolist()) for view in remixed(tiles, kinds)]
    assert all(each == {level} for level, each in enumerate(seen) if level % 2 == 0)
    assert {max(each) - min(each) for each in seen[1::2]} == {0, 1}


def test_the_text_map_follows_the_teacher_and_the_captions(
    tiny_dataset, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(text_step, "_BARE_SHARE", 1)  # A random model's texts hardly differ.
    teacher = write_teacher(tmp_path / "teacher")
    settings = {"text": {"teacher": teacher}}
    job = plan_job([tiny_dataset], locate(tmp_path / "m"), settings, None)
    gallery = open_model(tiny_model).gallery()
    assert gallery.ids == [example.id for example in job.train]
    run = RunContext(job, Hardware.detect("float32", gpu=False))
    both = text_step.fit_text_map(run, job.recipe.text, gallery.embeddings)
    monkeypatch.setattr(text_step, "_CAPTION_RIDGE", 1e20)  # So the captions count for nothing.
    fitted = text_step.fit_text_map(run, job.recipe.text, gallery.embeddings)

    names, network = ["forest", "water", "sand", "road"], AutoModel.from_pretrained(teacher)
    prompts = ["an aerial photo", *(f"an aerial photo of {name}" for name in names)]
    ids = AutoTokenizer.from_pretrained(teacher)(prompts, padding="max_length", max_length=16)
    pictures = [Image.open(example.image) for example in job.train]
    pixels = AutoImageProcessor.from_pretrained(teacher)(pictures, return_tensors="pt")
    with torch.no_grad():
        seen = network(torch.tensor(ids.input_ids), pixels.pixel_values)
    expected = (seen.text_embeds[1:] - seen.text_embeds[0]) @ seen.image_embeds.T
    found = fitted(bag_of_words(names)) @ gallery.embeddings.T
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(found, expected, strict=True)) > 0.8

    is_it = np.array([[each == name for each in gallery.classes] for name in names])
    helped = both(bag_of_words(names)) @ gallery.embeddings.T
    assert helped[is_it].mean() > found[is_it].mean() + 0.2
