"""Training and captioning on a GPU: a real one where there is one, and a fake one everywhere.

They need no other test's fixtures, so `pytest --noconftest tests/gpu` runs without Ray and GDAL.
"""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.storage import locate
from rsic_batch.training import text_step
from rsic_batch.training.job import plan_job
from rsic_batch.training.run import run_job
from tests import tiny
from tests.gpu.fake_cuda import CUDA, FakeCuda

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
SHORT = {"epochs": 1, "batch_size": 32, "learning_rate": 0.01}


@contextmanager
def fake_gpu():
    hardware, threads = (
        replace(Hardware.detect("float32", False), device=CUDA),
        torch.get_num_threads(),
    )
    torch.set_num_threads(1)  # Or a loader would fork.
    try:
        with FakeCuda(), mock.patch.object(Hardware, "detect", lambda *_, **__: hardware):
            yield
    finally:
        torch.set_num_threads(threads)


@pytest.fixture(params=["fake", pytest.param("real", marks=needs_cuda)])
def gpu(request):
    return fake_gpu if request.param == "fake" else nullcontext


def test_the_fake_gpu_refuses_what_a_real_one_does():
    with fake_gpu():
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        assert there[torch.tensor([1])].is_cuda
        assert (there.cpu() + here).numpy().sum() == 6
        for wrong in (lambda: there + here, lambda: here[there.long()], there[1:].numpy):
            with pytest.raises((RuntimeError, TypeError), match="cuda"):
                wrong()


@pytest.mark.filterwarnings("ignore:.*(CUDA|pin_memory)")
@pytest.mark.parametrize("way", ["writer", "end to end", "tutor"])
def test_a_model_trains_and_captions_there_as_on_the_cpu(gpu, way, tmp_path, monkeypatch):
    language = tiny.write_language_models(tmp_path)["gpt2" if way == "end to end" else "t5"]
    settings = tiny.recipe(language, epochs=1)
    write = tiny.write_tagged_dataset if way == "tutor" else tiny.write_dataset
    if way == "tutor":
        monkeypatch.setattr(text_step, "sentence_encoder", lambda: tiny.bag_of_words)
        settings["encoder"] |= {"teacher": tiny.write_teacher(tmp_path / "teacher"), "tutor": SHORT}
        settings["text"] = {"teacher": settings["encoder"]["teacher"]}
    else:
        settings["captioner"]["encoder_learning_rate"] = 0.001
        settings["writer"] = SHORT if way == "writer" else None
    dataset, rng = write(tmp_path / "data"), np.random.default_rng(0)
    tiles = np.stack([tiny.paint_pair(a, b, rng) for a in tiny.GROUNDS for b in tiny.GROUNDS])
    with gpu():
        run_job(plan_job([dataset], locate(tmp_path / "model"), settings, None))
        engine = CaptionEngine(model := open_model(tmp_path / "model"), "beam", "float32")
        assert engine.hardware.device.type == "cuda"
        there = engine(tiles)
    with mock.patch.object(torch.cuda, "is_available", lambda: False):
        here = CaptionEngine(model, "beam", "float32")(tiles)
    # A GPU convolves in TF32, so a close call may turn.
    assert np.mean(np.array(there.caption) == here.caption) > 0.85
    np.testing.assert_allclose(there.embedding, here.embedding, atol=0.02)
