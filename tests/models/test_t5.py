"""The lean T5 against transformers' own."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoTokenizer

from rsic_batch.errors import InputError
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.inference.networks import load_vocabulary
from rsic_batch.inference.pretrained import load_language_model, load_tokenizer
from rsic_batch.models.backends.t5 import T5
from rsic_batch.models.decoder.prefix_cache import PrefixCache
from rsic_batch.models.decoder.vocabulary import MARKS, START

PIECES = range(3, 12)


@torch.no_grad()
def test_its_steps_are_those_of_transformers(tiny_language_models):
    lean, whole = (
        load_language_model(tiny_language_models["t5"], PIECES, each) for each in (True, False)
    )
    assert isinstance(lean, T5)
    assert lean.signature == whole.signature
    torch.manual_seed(0)
    # Long enough to reach the buckets that grow, and the last, which holds all further distances.
    prompts = [tuple(torch.randint(3, 12, (length,)).tolist()) for length in (1, 7, 7, 150)]
    tokens = torch.randint(MARKS, MARKS + len(PIECES), (4, 40))
    tokens[:, 0] = START
    cache = PrefixCache(lean, 150, 1 << 22, 64)
    paths = cache.start(prompts)
    for own, expected in zip(tokens.T, whole.states(prompts, tokens).unbind(1), strict=True):
        states, paths = cache.step(paths, own)
        assert_close(states, expected, atol=1e-4, rtol=0)


def test_another_kind_of_t5_is_left_to_transformers(tiny_language_models, tmp_path):
    folder = shutil.copytree(tiny_language_models["t5"], tmp_path / "t5")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"relative_attention_max_distance": 64})
    )
    assert not isinstance(load_language_model(str(folder), PIECES, True), T5)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_file_that_is_cut_short_is_named(name, tiny_language_models, tmp_path):
    folder = shutil.copytree(tiny_language_models["t5"], tmp_path / "t5")
    (folder / name).write_bytes((folder / name).read_bytes()[:-100])
    with pytest.raises(InputError, match="is not whole"):
        load_tokenizer(str(folder))
        load_language_model(str(folder), PIECES, True)


def test_prompts_are_cut_and_closed_as_transformers_does(tiny_model):
    spec, text = open_model(tiny_model).info.captioner, "calm blue water. bare yellow sand."
    reference = AutoTokenizer.from_pretrained(spec.language_model)
    for limit in (3, 32):
        expected = reference(text, truncation=True, max_length=limit).input_ids
        assert list(load_vocabulary(spec, []).prompt(text, limit)) == expected


def test_a_second_run_imports_neither_transformers_nor_timm(tiny_model):
    code = f"""
import sys, numpy
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
model = open_model({str(tiny_model)!r})
CaptionEngine(model)(numpy.zeros((1, model.info.tile_size, model.info.tile_size, 3), "uint8"))
print(sorted(sys.modules.keys() & {{"timm", "transformers"}}))
"""
    CaptionEngine(open_model(tiny_model))
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"
