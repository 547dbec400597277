"""What must hold for every way of putting the parts together."""

import pytest
import torch
from torch.testing import assert_close

from rsic_batch.models.backends.cpu import PackedLinear, can_pack, pack_linear_layers
from rsic_batch.models.decoder.attention import DualAttention
from rsic_batch.models.decoder.vocabulary import MARKS, START
from tests.models.build import RETRIEVED, VARIANTS, build, teacher_forced


@pytest.fixture(params=VARIANTS, ids="-".join)
def variant(request):
    return request.param


@pytest.mark.parametrize("cache_bytes", [1, 1 << 20], ids=["evicting", "roomy"])
@torch.no_grad()
def test_cached_steps_equal_teacher_forcing_through_reorders(
    variant, tiny_language_models, cache_bytes
):
    captioner, maps = build(variant, tiny_language_models, cache_bytes=cache_bytes, language_rows=4)
    regions = captioner.decoder.neck(maps)
    for batch in range(3):
        prompts = captioner.prompts(RETRIEVED[batch:] + RETRIEVED[:batch])
        decoding = captioner.prefill(regions, prompts).stepper()
        tokens = torch.full((3, 1), START)
        for _ in range(5):
            tiles = decoding.tiles
            expected = teacher_forced(
                captioner, regions[tiles], [prompts[t] for t in tiles], tokens
            )
            assert_close(decoding.step(tokens[:, -1]), expected[:, -1], atol=1e-4, rtol=0)
            rows = torch.randint(len(tokens), (9,))
            decoding.keep(rows)
            tokens = torch.cat([tokens[rows], torch.randint(MARKS, MARKS + 3, (9, 1))], 1)
    if captioner.prefix_cache:
        assert captioner.prefix_cache.computed < captioner.prefix_cache.requested


@torch.no_grad()
def test_a_batch_and_its_padding_change_nothing(variant, tiny_language_models):
    captioner, maps = build(variant, tiny_language_models)
    regions, prompts = captioner.decoder.neck(maps), captioner.prompts(RETRIEVED)
    batch = captioner.prefill(regions, prompts)
    together = batch.generate(3, margin=5)
    for found, scored in zip(together, batch.score([list(f) for f in together]), strict=True):
        assert scored == pytest.approx(found, abs=1e-4)
    for image, found in enumerate(together):
        captioner.reset_cache()
        own = captioner.decoder.neck(type(maps)(*(m[image : image + 1] for m in maps)))
        (alone,) = captioner.prefill(own, prompts[image : image + 1]).generate(3, margin=5)
        assert list(alone) == list(found)
        assert alone == pytest.approx(found, abs=1e-4)


def test_it_learns_to_follow_the_image_and_the_retrieved_text(variant, tiny_language_models):
    captioner, maps = build(variant, tiny_language_models)
    decoder = captioner.decoder
    images, wanted = [0, 1], ["calm blue water", "bare yellow sand"]
    retrieved = [RETRIEVED[0]] * 2
    if captioner.language and captioner.language.prompted:
        images, wanted = [*images, 0], [*wanted, "a dense green forest"]
        retrieved.append(RETRIEVED[1])
    prompts, tokens = captioner.prompts(retrieved), captioner.vocabulary.encode(wanted, 8)
    optimizer = torch.optim.Adam(decoder.parameters(), 0.01)
    for _ in range(300):
        chances = teacher_forced(captioner, decoder.neck(maps)[images], prompts, tokens[:, :-1])
        loss = torch.nn.functional.nll_loss(
            chances.transpose(1, 2), tokens[:, 1:], ignore_index=START
        )
        if loss < 0.03:
            break
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        found = captioner.prefill(decoder.neck(maps)[images], prompts).generate(3)
    assert [next(iter(each)) for each in found] == wanted


@torch.no_grad()
def test_attention_can_be_laid_over_the_image(variant, tiny_language_models):
    captioner, maps = build(variant, tiny_language_models)
    one = type(maps)(*(m[:1] for m in maps))
    neck = captioner.decoder.neck
    weights = torch.rand(2, neck(one).shape[1]).softmax(1)
    assert_close(neck.locate(one, weights).sum((1, 2)), torch.ones(2), atol=1e-3, rtol=0)


def test_attention_equals_the_papers_tanh_form():
    torch.manual_seed(0)
    attention, regions, hidden = DualAttention(6, 5, 4), torch.randn(2, 7, 6), torch.randn(2, 3, 5)
    matches = (attention.key(regions)[:, None] + attention.query(hidden)[:, :, None]).tanh()
    weights = attention.score(matches[..., :4])[..., 0].softmax(2)
    channels = attention.channels(matches[..., 4:].mean(2)).sigmoid()
    expected = weights @ regions + channels * regions.mean(1, keepdim=True), weights
    torch.testing.assert_close(attention(attention.prepare(regions), hidden), expected)


@pytest.mark.skipif(not can_pack(torch.float32), reason="needs oneDNN on an x86 CPU")
@pytest.mark.parametrize("bias", [False, True])
def test_packing_changes_no_result(bias):
    network, rows = torch.nn.Sequential(torch.nn.Linear(20, 9, bias)), torch.randn(3, 5, 20)
    with torch.inference_mode():
        expected = network(rows.transpose(0, 1))
        pack_linear_layers(network)
        assert isinstance(network[0], PackedLinear)
        torch.testing.assert_close(network(rows.transpose(0, 1)), expected)
