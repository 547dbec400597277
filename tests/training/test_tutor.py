import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from rsic_batch.errors import InputError
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import TEXT_MAP, open_model
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.storage import locate
from rsic_batch.training import text_task
from rsic_batch.training.job import plan_job
from rsic_batch.training.loop import Trainer
from rsic_batch.training.recipe import Schedule
from rsic_batch.training.run import run_job
from rsic_batch.training.tutor import remixed
from rsic_batch.training.workspace import Workspace
from tests.tiny import (
    GROUNDS,
    WORDS,
    bag_of_words,
    paint_pair,
    recipe,
    write_tagged_dataset,
    write_teacher,
)

TUTOR = {"epochs": 6, "batch_size": 16, "learning_rate": 0.01}


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(text_task, "sentence_encoder", lambda: bag_of_words)


def test_a_tutored_model_finds_tags_and_keeps_no_caption_of_its_pictures(
    tiny_dataset, tiny_language_models, tmp_path
):
    settings = recipe(tiny_language_models["t5"]) | {"untagged": "pictures"}
    settings["encoder"] |= {"teacher": write_teacher(tmp_path / "teacher"), "tutor": TUTOR}
    settings["encoder"]["schedule"]["epochs"] = 6
    settings["captioner"]["schedule"]["epochs"] = 0
    tagged = write_tagged_dataset(tmp_path / "tagged")
    job = plan_job([tagged, tiny_dataset], locate(tmp_path / "model"), settings, None)
    assert job.pictures
    run_job(job, gpu=False)

    model, rng = open_model(tmp_path / "model"), np.random.default_rng(1)
    assert {each.partition("/")[0] for each in model.gallery().ids} == {"tagged"}
    tiles = np.stack([paint_pair(name, name, rng) for name in GROUNDS])
    assert CaptionEngine(model, "retrieval")(tiles).scene_class == list(GROUNDS)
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


def test_the_text_map_gives_the_teachers_embedding_less_the_bare_prompts(tmp_path, monkeypatch):
    teacher = write_teacher(tmp_path / "teacher")
    schedule = Schedule(epochs=8, batch_size=2, learning_rate=0.01)
    monkeypatch.setattr(text_task, "_SCHEDULE", schedule)
    monkeypatch.setattr(text_task, "_BARE_SHARE", 1)  # A random model's texts hardly differ.
    trainer = Trainer(
        Workspace(locate(tmp_path / "w")),
        Hardware.detect("float32", False),
        0,
        str(tmp_path / "logs"),
    )
    fitted = text_task.fit_text_map(trainer, teacher, WORDS, torch.eye(24))

    prompts = ["an aerial photo", *(f"an aerial photo of {text}" for text in WORDS)]
    ids = AutoTokenizer.from_pretrained(teacher)(prompts, padding="max_length", max_length=16)
    with torch.no_grad():
        seen = AutoModel.from_pretrained(teacher).text_model(torch.tensor(ids.input_ids))
    unit = torch.nn.functional.normalize(seen.pooler_output)
    expected = torch.nn.functional.normalize(unit[1:] - unit[0]).numpy()
    assert (fitted(bag_of_words(WORDS)) * expected).sum(1).mean() > 0.9
