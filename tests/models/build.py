"""Small random captioners of every variant."""

from dataclasses import replace

import torch

from rsic_batch.inference.networks import load_vocabulary, new_captioner
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.encoder import Encoder, Maps
from rsic_batch.models.spec import CaptionerSpec, EncoderSpec
from tests.tiny import WORDS

# Every part appears at least once: (neck, attention, language model, fusion).
VARIANTS = [
    ("grid", "soft", "t5", "none"),
    ("pyramid", "dual", "t5", "cold"),
    ("pyramid", "dual", "pegasus", "simple"),
    ("grid", "dual", "bart", "cold"),
    ("pyramid", "soft", "gpt2", "simple"),
    ("butd", "soft", "gpt2", "cold"),
    ("wmsc", "soft", "t5", "simple"),
    ("amsc", "dual", "pegasus", "cold"),
    ("recurrent_pooling", "soft", "t5", "none"),
]
RETRIEVED = [["calm blue water"], ["a dense green forest", "bare yellow sand"], ["calm blue water"]]
ENCODER = EncoderSpec("test_efficientnet", 128, None)


def build(variant, language_models, **hardware):
    neck, attention, language, fusion = variant
    spec = CaptionerSpec(
        neck=neck,
        attention=attention,
        language_model=language_models[language],
        fusion=fusion,
        region_size=16,
        attention_size=8,
        hidden_size=24,
        word_size=8,
        dropout=0,
        max_tokens=8,
        max_prompt_tokens=12,
    )
    torch.manual_seed(0)
    encoder = Encoder(ENCODER)
    vocabulary = load_vocabulary(spec, []).extended(WORDS)
    where = replace(Hardware.detect("float32", gpu=False), **hardware)
    captioner = new_captioner(spec, encoder, vocabulary, where)
    backbone = encoder.backbone
    maps = Maps(
        torch.randn(3, backbone.fine_size, 8, 8), torch.randn(3, backbone.coarse_size, 4, 4)
    )
    return captioner, maps


def teacher_forced(captioner, regions, prompts, tokens):
    """Log-probabilities [N, T, V] after each of tokens [N, T], with no cache of any kind."""
    hidden, _ = captioner.decoder(regions, tokens[:, None])
    states = captioner.language and captioner.language.states(prompts, tokens)
    return captioner.decoder.logits(hidden[:, 0], states).log_softmax(2)
